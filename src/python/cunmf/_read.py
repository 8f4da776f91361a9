"""Reading matrices, with the library's own readers."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._apply import tell
from ._errors import InvalidOption
from ._inputs import Dataset, from_core
from ._options import choice, flag, integer, threads_of
from ._results import FilePath


def _character(name: str, value: str | None) -> str | None:
    if value is None or (isinstance(value, str) and len(value) == 1 and value.isascii()):
        return value
    raise InvalidOption(f"{name} must be one ASCII character; got {value!r}")


def _name(keyword: str, value: str | None) -> str:
    if value is None or (isinstance(value, str) and value):
        return value or ""
    raise InvalidOption(f"{keyword} must be a name; got {value!r}")


def _names(keyword: str, value: str | Iterable[str]) -> list[str]:
    many = isinstance(value, Iterable) and not isinstance(value, str)
    names: list[Any] = list(value) if many else [value]
    return [_name(keyword, name) for name in names if name is not None]


def read(
    path: FilePath,
    *,
    dtype: DTypeLike = np.float64,
    row_labels: FilePath | None = None,
    column_labels: FilePath | None = None,
    layer: str | None = None,
    missing: Literal["error", "ignore"] = "error",
    header: bool | None = None,
    row_names: bool | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    skip_lines: int = 0,
    long: bool = False,
    drop: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
    encoding: str | None = None,
    n_threads: int | None = None,
) -> Dataset:
    """Reads Matrix Market, a 10x folder or .h5, .h5ad, UCI docword, .npy, .npz, CSV or TSV.

    `row_labels` and `column_labels` are files with one label a line. `layer` is one of an .h5ad
    file's layers, or "raw", to read in place of X. With ``missing="ignore"``, NaN and a table's
    empty cells are read as NaN. `header`, `row_names`, `separator` and `decimal` describe a table;
    those left as None are worked out, and a file that is ambiguous is refused.

    `long` reads a table of (row, column, value) as a sparse matrix. `drop` names a table's rows and
    columns to leave out, and `keep` those that are data however they look; a name may also be a
    place, such as "column 2" or "line 7". `encoding` is that of a table and of label files.
    """
    is_double = choice("dtype", np.dtype(dtype).name, {"float32": False, "float64": True})
    options = _core.ReadOptions()
    options.allow_missing = choice("missing", missing, {"error": False, "ignore": True})
    options.threads = threads_of(n_threads)
    options.header = None if header is None else flag("header", header)
    options.row_names = None if row_names is None else flag("row_names", row_names)
    options.separator = _character("separator", separator)
    options.decimal = choice("decimal", decimal, {None: None, ".": ".", ",": ","})
    options.skip_lines = integer("skip_lines", skip_lines, 0)
    options.row_labels = "" if row_labels is None else row_labels
    options.column_labels = "" if column_labels is None else column_labels
    options.layer = _name("layer", layer)
    options.long_form = flag("long", long)
    options.drop = _names("drop", drop)
    options.keep = _names("keep", keep)
    options.encoding = _name("encoding", encoding)
    matrix, rows, columns, notes = _core.read(path, is_double, options)
    tell(notes, stacklevel=3)
    return Dataset(from_core(matrix), rows or None, columns or None)

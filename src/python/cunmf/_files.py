"""Reading matrices and result folders, with the cunmf command's own readers."""

import json
import os
import re
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._errors import InvalidInput, InvalidOption
from ._inputs import Dataset
from ._options import choice, flag, integer, threads_of
from ._results import Factorization

FilePath = str | os.PathLike[str]

# The readers' advice names the command's options.
_KEYWORDS = {
    r"--(header|row-names) yes": r"\1=True",
    r"--(header|row-names) no": r"\1=False",
    r"--missing ignore": "missing='ignore'",
    r"--decimal point": "decimal='.'",
    r"--decimal comma": "decimal=','",
    r"--skip-lines (\d+)": r"skip_lines=\1",
    r"--(skip-lines|separator|decimal)\b": r"\1",
    r"row-names(?==)": "row_names",
    r"skip-lines": "skip_lines",
}


def _in_keywords(message: str) -> str:
    for option, keyword in _KEYWORDS.items():
        message = re.sub(option, keyword, message)
    return message


def _character(name: str, value: str | None) -> str | None:
    if value is None or (isinstance(value, str) and len(value) == 1 and value.isascii()):
        return value
    raise InvalidOption(f"{name} must be one ASCII character; got {value!r}")


def _csr(
    shape: tuple[int, int], offsets: NDArray[Any], indices: NDArray[Any], values: NDArray[Any]
) -> Any:
    if offsets[-1] <= np.iinfo(np.int32).max:  # or SciPy would widen every index to match
        offsets = offsets.astype(np.int32)
    return scipy.sparse.csr_array((values, indices, offsets), shape=shape)


def read(
    path: FilePath,
    *,
    dtype: DTypeLike = np.float64,
    row_labels: FilePath | None = None,
    column_labels: FilePath | None = None,
    missing: Literal["error", "ignore"] = "error",
    header: bool | None = None,
    row_names: bool | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    skip_lines: int = 0,
    n_threads: int | None = None,
) -> Dataset:
    """Reads Matrix Market, a 10x folder, a UCI docword file, .npy, .npz, CSV or TSV.

    `row_labels` and `column_labels` are files with one label a line. With ``missing="ignore"``,
    NaN and a table's empty cells are read as NaN. `header`, `row_names`, `separator` and `decimal`
    describe a table; those left as None are worked out, and a file that is ambiguous is refused.
    """
    is_double = choice("dtype", np.dtype(dtype).name, {"float32": False, "float64": True})
    options = _core.ReadOptions(
        allow_missing=choice("missing", missing, {"error": False, "ignore": True}),
        threads=threads_of(n_threads),
        header=None if header is None else flag("header", header),
        row_names=None if row_names is None else flag("row_names", row_names),
        separator=_character("separator", separator),
        decimal=choice("decimal", decimal, {None: None, ".": ".", ",": ","}),
        skip_lines=integer("skip_lines", skip_lines, 0),
    )
    try:
        matrix, rows, columns, notes = _core.read(path, is_double, options)
    except InvalidInput as error:
        raise InvalidInput(_in_keywords(str(error))) from None
    for note in notes:
        warnings.warn(_in_keywords(note), stacklevel=2)
    X = _csr(*matrix) if isinstance(matrix, tuple) else matrix
    if row_labels is not None:
        rows = _core.read_labels(row_labels, X.shape[0], "rows")
    if column_labels is not None:
        columns = _core.read_labels(column_labels, X.shape[1], "columns")
    return Dataset(X, rows or None, columns or None)


def load(folder: FilePath) -> Factorization:
    """Opens a result folder that the cunmf command wrote."""
    fields = _core.load(folder)
    for axis in ("row_labels", "column_labels"):
        fields[axis] = fields[axis] or None
    return Factorization(**fields, report=json.loads(Path(folder, "fit.json").read_bytes()))

"""From the caller's matrix to a view that the extension can read, copying only where it must."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from . import _core
from ._errors import InvalidInput
from ._pickling import Versioned
from ._processes import ALONE, Processes
from ._spaces import HOST, NUMPY, Array, Compressed, Space, hand_over, space_of

_FLOATS = ("float64", "float32")


@dataclass(frozen=True, eq=False)
class Dataset(Versioned):
    """A matrix with its labels. It can be passed wherever a matrix can."""

    X: Any
    """A NumPy array or a SciPy CSR array."""
    row_labels: list[str] | None = field(default=None, repr=False)
    column_labels: list[str] | None = field(default=None, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.X.shape
        return rows, columns


def is_numbering(names: list[str]) -> bool:
    """Whether these are what a frame has by default."""
    return all(name == str(place) for place, name in enumerate(names))


def _is_anndata(X: Any) -> bool:
    """True of an AnnData's `raw` too. Asking the type keeps a frame's columns out of it."""
    return all(hasattr(type(X), name) for name in ("X", "obs_names", "var_names"))


def _matrix_of_anndata(X: Any, name: str) -> Any:
    try:
        matrix = X.X
    except KeyError:  # a backed file that has none
        matrix = None
    if matrix is None:
        raise InvalidInput(f"{name} is an AnnData without X; set its X to one of its layers")
    if hasattr(matrix, "to_memory"):  # backed and sparse
        return matrix.to_memory()
    return matrix[()] if hasattr(matrix, "read_direct") else matrix  # backed and dense


def given_labels(X: Any, axis: int) -> Any:
    """The labels of rows (0) or columns (1) of a Dataset, AnnData or data frame, or None."""
    if _is_anndata(X):
        return X.var_names if axis else X.obs_names
    if isinstance(X, Dataset):
        return X.column_labels if axis else X.row_labels
    if not hasattr(X, "columns"):
        return None
    if axis == 0:
        return getattr(X, "index", None)
    return X.column_names if hasattr(type(X), "column_names") else X.columns  # Arrow's


def as_text(labels: Any) -> list[str] | None:
    if hasattr(labels, "tolist"):  # much faster than walking through an index
        labels = labels.tolist()
    return None if labels is None else list(map(str, labels)) or None


def row_labels_of(X: Any) -> list[str] | None:
    """A frame's default numbering is no set of names."""
    labels = as_text(given_labels(X, 0))
    return None if labels is None or is_numbering(labels) else labels


def from_core(matrix: Any) -> Any:
    """The extension gives a sparse matrix as a tuple of its parts."""
    if not isinstance(matrix, tuple):
        return matrix
    shape, offsets, indices, values = matrix
    if offsets[-1] <= np.iinfo(np.int32).max:  # or SciPy would widen every index to match
        offsets = offsets.astype(np.int32)
    return scipy.sparse.csr_array((values, indices, offsets), shape=shape)


def _checked_by_sklearn(X: Any, name: str, least_rows: int) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in (np.float32, np.float64):
        return X  # check_array would only take longer than a row's transform to say so
    if isinstance(X, np.ma.MaskedArray):  # check_array would drop the mask
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if not getattr(getattr(X, "columns", None), "is_unique", True):  # and refuse repeated names
        X = X.set_axis(range(X.shape[1]), axis=1)
    # The library checks the values in a pass that it makes anyway, and says where the fault is.
    return check_array(
        X, accept_sparse=True, dtype=[np.float64, np.float32], ensure_all_finite=False,
        ensure_min_samples=least_rows, input_name=name,
    )  # fmt: skip


def _is_sound_but_unsorted(parts: Compressed) -> bool:
    """Whether indices fail to rise within a row. The library names any worse fault."""
    offsets, indices = parts.offsets, parts.indices
    stored = indices.shape[0]
    rises = indices[1:] > indices[:-1]
    rises[offsets[(offsets > 0) & (offsets < stored)] - 1] = True
    if rises.all():
        return False
    sound_offsets = offsets[0] == 0 and offsets[-1] == stored
    sound_indices = indices.min() >= 0 and indices.max() < parts.major_minor[1]
    return bool(sound_offsets and sound_indices and (offsets[1:] >= offsets[:-1]).all())


class Input:
    """A matrix in float32 or float64, in the space where the caller has it.

    With several `processes` it is this one's rows, of which there may be none.
    """

    def __init__(
        self, X: Any, name: str = "X", dtype: str | None = None, processes: Processes = ALONE
    ) -> None:
        self.processes = processes
        self._given = X
        self._term_axis = 1
        if isinstance(X, Dataset):
            X = X.X
        elif _is_anndata(X):
            X = _matrix_of_anndata(X, name)
        self.space = space = space_of(X)
        self.home = space
        """Where results go. It differs from `space` once the host has reworked the matrix."""
        if space is NUMPY and not scipy.sparse.issparse(X):
            X = _checked_by_sklearn(X, name, least_rows=int(processes.size == 1))
        if len(X.shape) != 2:
            raise InvalidInput(f"{name} must be a matrix, but has shape {tuple(X.shape)}")
        self.shape: tuple[int, int] = (X.shape[0], X.shape[1])
        if isinstance(self._given, Dataset):
            for axis, count in enumerate(self.shape):
                labels = given_labels(self._given, axis)
                if labels is not None and len(labels) not in (0, count):
                    noun = "columns" if axis else "rows"
                    raise InvalidInput(f"{name} has {len(labels)} labels for {count} {noun}")
        given = space.dtype_name(X)
        if "complex" in given:
            raise InvalidInput(f"Complex data not supported: {name} is {given}")
        # Other types become what each library would make of them.
        self.dtype = dtype or (given if given in _FLOATS else _FLOATS[space is not NUMPY])
        with space.scope():
            self._parts = self._cast_parts(space.compressed(X))
            self.values = self._parts.values if self._parts else space.cast(X, self.dtype)

    @property
    def row_labels(self) -> list[str] | None:
        """Of the matrix as it was given."""
        return row_labels_of(self._given)

    @property
    def column_labels(self) -> list[str] | None:
        """With a frame's default numbering, since another frame may have it in another order."""
        return as_text(given_labels(self._given, self._term_axis))

    def transposed(self) -> "Input":
        twin = copy.copy(self)
        twin.shape = self.shape[::-1]
        twin._term_axis = 1 - self._term_axis
        if self._parts is None:
            twin.values = self.values.T
        else:
            other = "csc" if self._parts.format == "csr" else "csr"
            twin._parts = self._parts._replace(format=other, shape=twin.shape)
        return twin

    def replaced_by(self, matrix: Any) -> "Input":
        """What the host has made of this matrix. The labels stay those that were given."""
        twin = Input(from_core(matrix), processes=self.processes)
        twin.home, twin._given, twin._term_axis = self.home, self._given, self._term_axis
        return twin

    def require_same_columns(self) -> None:
        if self.processes.size > 1:
            self.processes.require_same("the names of X's columns", self.column_labels)

    def mean(self) -> float:
        with self.space.scope():
            own = [self.space.column_sums(self.values).sum(), math.prod(self.shape)]
        total, entries = self.processes.total("mean", np.array(own, float))
        return float(total / max(entries, 1))

    def _cast_parts(self, parts: Compressed | None) -> Compressed | None:
        if parts is None:
            return None
        space = self.space
        parts = parts._replace(
            offsets=space.cast(parts.offsets, space.dtype_name(parts.offsets)),
            indices=space.cast(parts.indices, space.dtype_name(parts.indices)),
            values=space.cast(parts.values, self.dtype),
        )
        # The library would take such a matrix through the host.
        if space is not NUMPY and _is_sound_but_unsorted(parts):
            return space.sum_duplicates(parts)
        return parts

    def to_host(self) -> Any:
        """The matrix as NumPy's or SciPy's."""
        if self._parts is None:
            return self.space.to_numpy(self.values)
        offsets, indices, values = map(self.space.to_numpy, self._parts[2:])
        kind = scipy.sparse.csr_array if self._parts.format == "csr" else scipy.sparse.csc_array
        matrix = kind(self.shape, dtype=values.dtype)
        # The constructor would copy indices to match the offsets' width.
        matrix.indptr, matrix.indices, matrix.data = offsets, indices, values
        return matrix

    def on_host(self) -> "Input":
        return self if self.space is NUMPY else self.replaced_by(self.to_host())

    def lend(self, reader: Space) -> _core.Matrix:
        """A view for work that runs on the reader's GPU and stream."""
        if self.space.gpu not in (HOST, reader.gpu):
            return self.on_host().lend(reader)
        with self.space.scope():
            if self._parts is None:
                return _core.Matrix(hand_over(self.values, reader.stream))
            offsets, indices, values = (hand_over(a, reader.stream) for a in self._parts[2:])
        layout = _core.Format[self._parts.format]
        return _core.Matrix(layout, *self.shape, offsets, indices, values)

    def output(self, shape: tuple[int, int]) -> tuple[Array, _core.Matrix]:
        """A new array of this matrix's kind, and a view to write it through."""
        with self.home.scope():
            array = self.home.empty(shape, self.dtype)
            return array, _core.Matrix(hand_over(array, self.home.stream))

    @contextmanager
    def naming_negatives(self) -> Iterator[None]:
        """Begins the library's refusal of a negative entry with the words scikit-learn expects."""
        try:
            yield
        except InvalidInput as error:
            if self.space is NUMPY and (self.values < 0).any():
                raise InvalidInput(f"Negative values in data: {error}") from None
            raise

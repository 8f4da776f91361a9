"""One class for each kind of array: where it lives, its stream, and how to make more of it.

No array library is imported here. One that is not in sys.modules cannot have made the input.
"""

import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ._errors import InvalidInput

Array: TypeAlias = Any
"""A NumPy, PyTorch, CuPy or JAX array. They share no type."""

HOST = -1

# DLPack's DLDeviceType.
_HOST_TYPES = (1, 3)  # ordinary and pinned memory
_CUDA_TYPES = (2, 13)  # device and managed memory

_CUDA_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


class Compressed(NamedTuple):
    """The parts of a CSR or CSC matrix."""

    format: str
    shape: tuple[int, int]
    offsets: Array
    indices: Array
    values: Array

    @property
    def major_minor(self) -> tuple[int, int]:
        return self.shape if self.format == "csr" else (self.shape[1], self.shape[0])


@cache  # NumPy takes microseconds to spell a type
def _name_of(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


class Space:
    """NumPy and SciPy, on the host."""

    gpu = HOST
    stream = 0
    """A cudaStream_t. Zero is the legacy default stream."""

    def scope(self) -> AbstractContextManager[object]:
        """Makes this space's GPU current."""
        return nullcontext()

    def dtype_name(self, array: Array) -> str:
        return _name_of(array.dtype)

    def empty(self, shape: tuple[int, int], dtype: str) -> Array:
        return np.empty(shape, dtype)

    def cast(self, array: Array, dtype: str) -> Array:
        """Copies only if the array cannot be lent as it is."""
        array = np.asarray(array, dtype)
        usable = array.flags.aligned and (array.ndim != 1 or array.flags.c_contiguous)
        return array if usable else array.copy()

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        return array

    def column_sums(self, array: Array) -> NDArray[Any]:
        return self.to_numpy(array.sum(0))

    def compressed(self, matrix: Array) -> Compressed | None:
        """The parts of a sparse matrix, or None for a dense one."""
        return _scipy_like_parts(matrix) if scipy.sparse.issparse(matrix) else None

    def sum_duplicates(self, parts: Compressed) -> Compressed:
        """A sorted copy without duplicates. On the host, the library sees to that."""
        return parts


def _scipy_like_parts(matrix: Array) -> Compressed:
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    return Compressed(matrix.format, matrix.shape, matrix.indptr, matrix.indices, matrix.data)


class LendingSpace(Space, ABC):
    """A library that caches device memory, so that a fit finds room only by asking it."""

    @abstractmethod
    def allocate(self, size: int) -> tuple[int, object] | None:
        """An address for use on the current stream, and its owner. None if there is no room."""

    @abstractmethod
    def idle_bytes(self) -> int:
        """What the cache holds and has not given out."""


class TorchSpace(LendingSpace):
    def __init__(self, tensor: Array) -> None:
        self._torch = sys.modules["torch"]
        self._device = tensor.device
        if self._device.type == "cuda" and self._torch.version.hip is None:
            self.gpu = self._device.index
            self.stream = self._torch.cuda.current_stream(self._device).cuda_stream
        elif self._device.type != "cpu":
            raise InvalidInput(f"the tensor is on {self._device}; move it to the CPU or to CUDA")

    def scope(self) -> AbstractContextManager[object]:
        return nullcontext() if self.gpu == HOST else self._torch.cuda.device(self.gpu)

    def empty(self, shape: tuple[int, int], dtype: str) -> Array:
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)

    def allocate(self, size: int) -> tuple[int, object] | None:
        try:
            block = self._torch.empty(size, dtype=self._torch.uint8, device=self._device)
        except self._torch.cuda.OutOfMemoryError:
            return None
        return block.data_ptr(), block

    def idle_bytes(self) -> int:
        cuda = self._torch.cuda
        return int(cuda.memory_reserved(self._device) - cuda.memory_allocated(self._device))

    def cast(self, array: Array, dtype: str) -> Array:
        array = array.detach().resolve_neg().to(getattr(self._torch, dtype))
        return array.contiguous() if array.ndim == 1 else array

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.detach().cpu())

    def from_numpy(self, array: NDArray[Any]) -> Array:
        return self._torch.as_tensor(array, device=self._device)

    def compressed(self, matrix: Array) -> Compressed | None:
        if matrix.layout == self._torch.strided:
            return None
        matrix = matrix.detach()
        shape = (matrix.shape[0], matrix.shape[1])
        if matrix.layout == self._torch.sparse_csc:
            offsets, indices = matrix.ccol_indices(), matrix.row_indices()
            return Compressed("csc", shape, offsets, indices, matrix.values())
        if matrix.layout != self._torch.sparse_csr:
            matrix = matrix.to_sparse_coo().coalesce().to_sparse_csr()
        offsets, indices = matrix.crow_indices(), matrix.col_indices()
        return Compressed("csr", shape, offsets, indices, matrix.values())

    def sum_duplicates(self, parts: Compressed) -> Compressed:
        torch = self._torch
        majors = torch.repeat_interleave(parts.offsets.diff().long())
        positions = torch.stack([majors, parts.indices.long()])
        entries = torch.sparse_coo_tensor(
            positions, parts.values, parts.major_minor, check_invariants=False
        )
        merged = entries.coalesce().to_sparse_csr()
        return parts._replace(
            offsets=merged.crow_indices(), indices=merged.col_indices(), values=merged.values()
        )


class CupySpace(LendingSpace):
    def __init__(self, array: Array) -> None:
        self._cupy = sys.modules["cupy"]
        self.gpu = array.device.id
        self.stream = self._cupy.cuda.get_current_stream(self.gpu).ptr

    def scope(self) -> AbstractContextManager[object]:
        device: AbstractContextManager[object] = self._cupy.cuda.Device(self.gpu)
        return device

    def empty(self, shape: tuple[int, int], dtype: str) -> Array:
        return self._cupy.empty(shape, dtype)

    def allocate(self, size: int) -> tuple[int, object] | None:
        try:
            with self.scope():
                block = self._cupy.cuda.alloc(size)
        except MemoryError:
            return None
        except self._cupy.cuda.runtime.CUDARuntimeError as error:  # with the pool turned off
            if error.status == _CUDA_OUT_OF_MEMORY:
                return None
            raise
        return block.ptr, block

    def idle_bytes(self) -> int:
        pool = getattr(self._cupy.cuda.get_allocator(), "__self__", None)
        if not isinstance(pool, self._cupy.cuda.MemoryPool):
            return 0
        with self.scope():
            return int(pool.free_bytes())

    def cast(self, array: Array, dtype: str) -> Array:
        return self._cupy.asarray(array, dtype, order="C" if array.ndim == 1 else "K")

    def to_numpy(self, array: Array) -> NDArray[Any]:
        with self.scope():
            return np.asarray(self._cupy.asnumpy(array))

    def from_numpy(self, array: NDArray[Any]) -> Array:
        with self.scope():
            return self._cupy.asarray(array)

    def compressed(self, matrix: Array) -> Compressed | None:
        return None if isinstance(matrix, self._cupy.ndarray) else _scipy_like_parts(matrix)

    def sum_duplicates(self, parts: Compressed) -> Compressed:
        merged = sys.modules["cupyx.scipy.sparse"].csr_matrix(
            (parts.values, parts.indices, parts.offsets), shape=parts.major_minor, copy=True
        )
        merged.sum_duplicates()
        return parts._replace(offsets=merged.indptr, indices=merged.indices, values=merged.data)


class StandardSpace(Space):
    """JAX, and whatever else follows the array API standard. It names no stream of its own."""

    def __init__(self, array: Array) -> None:
        self.gpu = _gpu_of(array)
        self._xp = array.__array_namespace__()
        self._device = array.device

    def empty(self, shape: tuple[int, int], dtype: str) -> Array:
        return self._xp.empty(shape, dtype=getattr(self._xp, dtype), device=self._device)

    def cast(self, array: Array, dtype: str) -> Array:
        return self._xp.astype(array, getattr(self._xp, dtype), copy=False)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        return self._xp.asarray(array, device=self._device)

    def column_sums(self, array: Array) -> NDArray[Any]:
        return self.to_numpy(self._xp.sum(array, axis=0))


NUMPY = Space()


def _gpu_of(array: Array) -> int:
    device_type, device_id = array.__dlpack_device__()
    if device_type in _HOST_TYPES:
        return HOST
    if device_type in _CUDA_TYPES:
        return int(device_id)
    raise InvalidInput(
        f"the array is on DLPack device type {int(device_type)}; move it to the CPU or to CUDA"
    )


def space_of(array: object) -> Space:
    """NUMPY stands for everything else: SciPy, pandas, lists."""
    if isinstance(array, np.ndarray):
        return NUMPY
    torch, cupy, cupy_sparse = map(sys.modules.get, ("torch", "cupy", "cupyx.scipy.sparse"))
    if torch and isinstance(array, torch.Tensor):
        return TorchSpace(array)
    if cupy and isinstance(array, cupy.ndarray):
        return CupySpace(array)
    if cupy_sparse and cupy_sparse.issparse(array):
        return CupySpace(getattr(array, "data"))  # noqa: B009
    if hasattr(array, "__dlpack__") and hasattr(array, "__array_namespace__"):
        return StandardSpace(array)
    return NUMPY


def on_host(value: Any) -> Any:
    """Another library's dense array as NumPy's; anything else as it is."""
    space = space_of(value)
    return value if space is NUMPY else space.to_numpy(value)


def hand_over(array: Array, stream: int) -> object:
    """What the extension may read on `stream`: a NumPy array or a DLPack capsule.

    The producer makes that stream wait for whatever it has queued on the array.
    """
    if isinstance(array, np.ndarray):
        return array
    # DLPack forbids 0 as ambiguous and calls the legacy default stream 1. The host has no streams.
    keywords = {} if _gpu_of(array) == HOST else {"stream": stream or 1}
    try:
        return array.__dlpack__(max_version=(1, 0), **keywords)
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__(**keywords)

"""Borrowing PyTorch's and CuPy's device memory, with mocks of the two."""

import contextlib
import sys
import types
import weakref

import pytest

from cunmf import _core
from cunmf._spaces import CupySpace, TorchSpace

ROOM = 1000


class Block:
    def __init__(self, size):
        self.size, self.ptr = size, id(self)

    def data_ptr(self):
        return self.ptr


class Cache:
    def __init__(self, refusal):
        self.refusal, self.blocks = refusal, weakref.WeakSet()

    def malloc(self, size, **_):
        if size > self.free_bytes():
            raise self.refusal()
        self.blocks.add(block := Block(size))
        return block

    def free_bytes(self):
        return ROOM - sum(block.size for block in self.blocks)


class TorchOutOfMemory(RuntimeError):
    pass


class CudaError(RuntimeError):
    status = 700


class CudaOutOfMemory(CudaError):
    status = 2


def torch_space(cache, monkeypatch):
    cuda = types.SimpleNamespace(
        OutOfMemoryError=TorchOutOfMemory,
        current_stream=lambda _: types.SimpleNamespace(cuda_stream=7),
        memory_reserved=lambda _: ROOM,
        memory_allocated=lambda _: ROOM - cache.free_bytes(),
    )
    version = types.SimpleNamespace(hip=None)
    torch = types.SimpleNamespace(cuda=cuda, version=version, empty=cache.malloc, uint8=None)
    monkeypatch.setitem(sys.modules, "torch", torch)
    return TorchSpace(types.SimpleNamespace(device=types.SimpleNamespace(type="cuda", index=0)))


def cupy_space(cache, monkeypatch):
    cuda = types.SimpleNamespace(
        Device=contextlib.nullcontext,
        MemoryPool=Cache,
        alloc=cache.malloc,
        get_allocator=lambda: cache.malloc,
        get_current_stream=lambda _: types.SimpleNamespace(ptr=7),
        runtime=types.SimpleNamespace(CUDARuntimeError=CudaError),
    )
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda))
    return CupySpace(types.SimpleNamespace(device=types.SimpleNamespace(id=0)))


@pytest.mark.parametrize(
    ("space", "refusal"),
    [(torch_space, TorchOutOfMemory), (cupy_space, MemoryError), (cupy_space, CudaOutOfMemory)],
)
def test_blocks_are_held_until_freed_and_no_room_is_null(space, refusal, monkeypatch):
    cache = Cache(refusal)
    allocator = _core.Allocator(space(cache, monkeypatch))
    address = allocator.allocate(600)
    assert [block.ptr for block in cache.blocks] == [address]
    assert allocator.idle_bytes() == ROOM - 600
    assert allocator.allocate(600) == 0
    allocator.deallocate(address, 600)
    assert allocator.idle_bytes() == ROOM


@pytest.mark.parametrize("space", [torch_space, cupy_space])
@pytest.mark.parametrize("error", [CudaError, KeyboardInterrupt])
def test_other_errors_come_through(space, error, monkeypatch):
    allocator = _core.Allocator(space(Cache(error), monkeypatch))
    with pytest.raises(error):
        allocator.allocate(ROOM + 1)

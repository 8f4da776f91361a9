"""Arrays of other libraries, without a GPU.

The mocks claim to be on a GPU and record how they are asked for their memory. The capsules that
they give are the host's, so the fit then runs on the CPU.
"""

import contextlib
import ctypes
import pickle
import sys
import types

import numpy as np
import pytest
import scipy.sparse
from helpers import HAS_GPU, B, C, S, assert_close, assert_same_factors, factors, scrambled

import cunmf

CPU, CUDA, PINNED, ROCM, MANAGED = 1, 2, 3, 10, 13


class Standard:
    """An array by the array API standard."""

    def __init__(self, array, device=(CUDA, 0)):
        self.array, self.device, self.requests = array, device, []
        self.shape, self.dtype = array.shape, array.dtype

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **request):
        self.requests.append(request)
        return self.array.__dlpack__(max_version=request.get("max_version"))

    def __array__(self, dtype=None, copy=None):
        self.requests.append("to the host")
        return self.array

    def __array_namespace__(self):
        return types.SimpleNamespace(
            float32=np.float32,
            float64=np.float64,
            empty=lambda shape, dtype, device: Standard(np.empty(shape, dtype), device),
            asarray=Standard,
            astype=lambda a, to, copy: (
                a if a.dtype == to else Standard(a.array.astype(to), a.device)
            ),
            sum=lambda a, axis: a.array.sum(axis),
        )


class Unversioned(Standard):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class Edited(Standard):
    """Its capsule has one 32-bit field of DLManagedTensorVersioned changed."""

    def __init__(self, array, offset, value):
        super().__init__(array)
        self.offset, self.value = offset, value

    def __dlpack__(self, **request):
        capsule = super().__dlpack__(**request)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )(capsule, b"dltensor_versioned")
        ctypes.c_int32.from_address(pointer + self.offset).value = self.value
        return capsule


MAJOR_VERSION, DEVICE_TYPE = 0, 40


@pytest.mark.parametrize(
    ("device", "stream"),
    [((CUDA, 1), {"stream": 1}), ((MANAGED, 0), {"stream": 1}), ((CPU, 0), {}), ((PINNED, 0), {})],
)
def test_the_producer_is_told_the_stream(device, stream):
    X = Standard(C, device)
    W, H = factors(X, device="cpu")
    for array in (X, W, H):
        assert array.requests == [{"max_version": (1, 0), **stream}]
        assert array.device == device
    assert_same_factors((W, H), factors(C, device="cpu"), 0)


def test_a_producer_from_before_dlpack_1():
    X = Unversioned(C.copy())
    assert_same_factors(factors(X, device="cpu"), factors(C, device="cpu"), 0)
    assert X.requests == [{"stream": 1}]


def test_what_cannot_be_read_is_refused():
    with pytest.raises(cunmf.InvalidInput, match="DLPack 2"):
        factors(Edited(C, MAJOR_VERSION, 2), device="cpu")
    with pytest.raises(cunmf.InvalidInput, match="device type 10"):
        factors(Standard(C, (ROCM, 0)))
    with pytest.raises(cunmf.InvalidOption, match="X is on cuda:1"):
        factors(Standard(C, (CUDA, 1)), device="cuda:0")
    with pytest.raises(cunmf.InvalidOption, match="device memory"):
        factors(Edited(C, DEVICE_TYPE, CUDA), device="cpu")


@pytest.mark.skipif(HAS_GPU, reason="the mock's memory is not really on this machine's GPU")
def test_device_memory_goes_to_the_gpu():
    with pytest.raises(cunmf.DeviceError):
        factors(Edited(C, DEVICE_TYPE, CUDA))


def test_the_capsule_is_released():
    array = C.copy()
    X = Standard(array)
    references = sys.getrefcount(array)
    factors(X, device="cpu")
    assert sys.getrefcount(array) == references


def test_a_model_from_a_gpu_serves_the_host_and_pickles_for_it():
    model = cunmf.NMF(3, device="cpu")
    W = model.fit_transform(Standard(B))
    assert "to the host" not in model.components_.requests
    model.transform(Standard(B))
    assert "to the host" not in model.components_.requests
    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded.components_) is np.ndarray
    for host_model in (model, loaded):
        assert_close(host_model.transform(B), W, 1e-3)
        assert_close(host_model.inverse_transform(W.array), B, 1e-3)
    assert loaded.transform(Standard(B)).device == (CUDA, 0)


@pytest.fixture
def cupy(monkeypatch):
    """The part of CuPy that the package uses. Its current stream on GPU 1 is 0xBEEF."""
    module = types.SimpleNamespace(streams=[], current=[0])

    class Data(Standard, np.lib.mixins.NDArrayOperatorsMixin):
        def __init__(self, array):
            super().__init__(array, types.SimpleNamespace(id=1))

        def __dlpack_device__(self):
            return CUDA, 1

        def __dlpack__(self, **request):
            assert module.current[-1] == 1
            module.streams.append(request["stream"])
            return super().__dlpack__(**request)

        def __getitem__(self, index):
            return self.array[index]

        def __getattr__(self, name):
            return getattr(self.array, name)

    @contextlib.contextmanager
    def device(number):
        module.current.append(number)
        yield
        module.current.pop()

    class Sparse:
        format = "csr"

        def __init__(self, parts, shape, copy=False):
            self.data, self.indices, self.indptr = (Data(np.array(p, copy=copy)) for p in parts)
            self.shape, self.dtype = shape, self.data.dtype

        def sum_duplicates(self):
            merged = scipy.sparse.csr_array(
                (self.data[:], self.indices[:], self.indptr[:]), self.shape
            )
            merged.sum_duplicates()
            self.__init__((merged.data, merged.indices, merged.indptr), self.shape)

    module.ndarray, module.csr_matrix = Data, Sparse
    module.issparse = lambda matrix: isinstance(matrix, Sparse)
    module.asarray = lambda *arguments, **keywords: Data(np.asarray(*arguments, **keywords))
    module.asnumpy = lambda data: np.array(data[:])
    module.empty = lambda shape, dtype: Data(np.empty(shape, dtype))
    module.cuda = types.SimpleNamespace(
        Device=device, get_current_stream=lambda gpu: types.SimpleNamespace(ptr=0xBEEF * gpu)
    )
    for name in ("cupy", "cupyx.scipy.sparse"):
        monkeypatch.setitem(sys.modules, name, module)
    return module


@pytest.mark.parametrize("sparse", [False, True])
def test_work_goes_on_the_callers_current_stream(cupy, sparse, monkeypatch):
    expected = factors(C, device="cpu")
    fit, seen = cunmf._core.fit, []

    def watched_fit(V, W, H, options, *rest):
        seen.append((options.gpu, options.stream))
        return fit(V, W, H, options, *rest)

    monkeypatch.setattr(cunmf._core, "fit", watched_fit)
    X = cupy.csr_matrix((S.data, S.indices, S.indptr), S.shape) if sparse else cupy.asarray(C)
    W, H = factors(X, device="cpu")
    assert seen == [(1, 0xBEEF)]
    assert cupy.streams == [0xBEEF] * (5 if sparse else 3)
    assert cupy.current == [0]
    assert type(W) is type(H) is cupy.ndarray
    assert_same_factors((W, H), expected)


@pytest.mark.parametrize("sparse", [False, True])
def test_weighted_and_matched_device_data_gives_device_results(cupy, sparse, tmp_path):
    def on_device(X):
        X = type(S)(X)
        if sparse:
            return cupy.csr_matrix((X.data, X.indices, X.indptr), X.shape)
        return cupy.asarray(X.toarray())

    names = [f"term {j}" for j in range(20)]
    model = cunmf.NMF(3, tfidf=True, device="cpu")
    W = model.fit_transform(cunmf.Dataset(on_device(C), None, names))
    model.save(tmp_path)
    turned = cunmf.Dataset(on_device(C[:, ::-1]), None, names[::-1])
    expected = cunmf.NMF(3, tfidf=True, device="cpu").fit_transform(S if sparse else C)
    for found in W, model.transform(turned), cunmf.load(tmp_path).transform(turned, device="cpu"):
        assert type(found) is cupy.ndarray
        assert_close(found.array, expected, 1e-2)


def test_a_device_csr_is_sorted_on_a_copy_and_only_if_it_needs_it(cupy):
    X = cupy.csr_matrix(scrambled(S)[::-1], S.shape)
    assert np.array_equal(cunmf._inputs.Input(X).values, S.data)
    assert np.array_equal(X.indices, scrambled(S)[1])
    tidy = cupy.csr_matrix((S.data, S.indices, S.indptr), S.shape)
    assert np.shares_memory(cunmf._inputs.Input(tidy).values, S.data)
    X.indices.array[5] = 20
    with pytest.raises(cunmf.InvalidInput, match="index"):
        factors(X, device="cpu")


TENSORS = {
    "dense": lambda torch: torch.tensor(C),
    "transposed, with a gradient": lambda torch: torch.tensor(C.T.copy(), requires_grad=True).T,
    "csr": lambda torch: torch.tensor(C).to_sparse_csr(),
    "csc": lambda torch: torch.tensor(C).to_sparse_csc(),
    "coo": lambda torch: torch.tensor(C).to_sparse(),
    "scrambled csr": lambda torch: torch.sparse_csr_tensor(*scrambled(S), S.shape),
}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", TENSORS)
def test_pytorch_on_the_host(form):
    torch = pytest.importorskip("torch")
    X = TENSORS[form](torch)
    W, H = factors(X)
    assert type(W) is type(H) is torch.Tensor
    assert_same_factors((W, H), factors(C))


@pytest.mark.parametrize(("library", "maker"), [("torch", "tensor"), ("jax.numpy", "array")])
def test_results_are_the_callers_kind(library, maker):
    X = getattr(pytest.importorskip(library), maker)(C.astype(np.int32))
    model = cunmf.NMF(3)
    W = model.fit_transform(X)
    agreed = cunmf.consensus(X, 3, n_init=4)
    results = [W, model.components_, model.transform(X), model.inverse_transform(W)]
    assert {type(result) for result in [*results, agreed.W, agreed.refit(X)]} == {type(X)}
    assert_close(cunmf._spaces.on_host(W), cunmf.NMF(3).fit_transform(C.astype(np.float32)), 1e-3)
    assert model.top_terms(1) == pickle.loads(pickle.dumps(model)).top_terms(1)
    assert type(pickle.loads(pickle.dumps(agreed)).with_threshold(1).W) is np.ndarray

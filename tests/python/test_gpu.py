"""PyTorch, CuPy and JAX arrays on a real GPU."""

import gc
import importlib
import os
import pickle

import numpy as np
import pytest
from helpers import (
    HAS_GPU,
    B,
    C,
    S,
    assert_close,
    assert_same_factors,
    error,
    factors,
    run_script,
    scrambled,
)

import cunmf
from cunmf._spaces import on_host, space_of

pytestmark = [
    pytest.mark.skipif(not HAS_GPU, reason=f"no GPU: {cunmf.system_info().no_gpu_reason}"),
    pytest.mark.filterwarnings("default"),  # the array libraries have warnings of their own
]

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU


def torch_on_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


def tensor(array):
    return torch_on_gpu().tensor(array, device="cuda")


def torch_csr(offsets, indices, values):
    return torch_on_gpu().sparse_csr_tensor(*map(tensor, (offsets, indices, values)), S.shape)


def cupy_array(array):
    return pytest.importorskip("cupy").asarray(array)


def cupy_csr(offsets, indices, values):
    parts = tuple(map(cupy_array, (values, indices, offsets)))
    return importlib.import_module("cupyx.scipy.sparse").csr_matrix(parts, S.shape)


def jax_array(array):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return jax.numpy.asarray(array)


FORMS = {
    "torch": (tensor, lambda: tensor(C)),
    "torch strided": (tensor, lambda: tensor(np.kron(C, np.ones((2, 3))))[::2, ::3]),
    "torch csr": (tensor, lambda: torch_csr(S.indptr, S.indices, S.data)),
    "torch csc": (tensor, lambda: tensor(C).to_sparse_csc()),
    "torch scrambled": (tensor, lambda: torch_csr(*scrambled(S))),
    "cupy": (cupy_array, lambda: cupy_array(C)),
    "cupy column-major": (cupy_array, lambda: cupy_array(np.asfortranarray(C))),
    "cupy csr": (cupy_array, lambda: cupy_csr(S.indptr, S.indices, S.data)),
    "cupy scrambled": (cupy_array, lambda: cupy_csr(*scrambled(S))),
    "jax": (jax_array, lambda: jax_array(C)),
}


@pytest.mark.parametrize("form", FORMS)
def test_results_stay_on_the_gpu_and_agree_with_the_cpu(form):
    dense, make = FORMS[form]
    W, H = factors(make())
    for factor in (W, H):
        assert type(factor) is type(dense(C))
        assert space_of(factor).gpu == 0
    W, H = on_host(W), on_host(H)
    expected = factors(C.astype(W.dtype), device="cpu")
    assert_same_factors((W, H), expected, 1e-9 if W.dtype == np.float64 else 1e-3)
    assert_same_factors(map(on_host, factors(make())), (W, H), 0)


def test_a_fit_waits_for_pytorchs_current_stream():
    torch = torch_on_gpu()
    X, source = tensor(np.full_like(B, np.nan)), tensor(B)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        X.copy_(source)
        W, H, _ = cunmf.non_negative_factorization(X, n_components=3)
        assert error(B, W.cpu(), H.cpu()) < 1e-3


def test_a_fit_waits_for_cupys_current_stream():
    cupy = pytest.importorskip("cupy")
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin() {'
        "  for (long long start = clock64(); clock64() - start < 500000000;) {} }",
        "spin",
    )
    X, source = cupy.full(B.shape, np.nan), cupy.asarray(B)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        spin((1,), (1,), ())
        X[...] = source
        W, H, _ = cunmf.non_negative_factorization(X, n_components=3)
        assert error(B, W.get(), H.get()) < 1e-3


@pytest.mark.parametrize("dense", [tensor, cupy_array, jax_array])
def test_a_model_fitted_on_the_gpu_loads_without_one(dense, tmp_path):
    model = cunmf.NMF(3)
    W = model.fit_transform(dense(B))
    assert model.device_ == "cuda:0"
    assert_close(on_host(model.inverse_transform(model.transform(dense(B)))), B, 1e-2)
    assert_close(model.transform(B), on_host(W), 1e-3)
    (tmp_path / "model").write_bytes(pickle.dumps((model, B, on_host(W))))
    run_script(
        f"""
        import pickle, sys
        model, X, W = pickle.load(open({str(tmp_path / "model")!r}, "rb"))
        assert abs(model.transform(X) - W).max() < 1e-3 * W.max()
        assert not {{"torch", "cupy", "jax"}} & set(sys.modules)
        """,
        CUDA_VISIBLE_DEVICES="",
    )


def test_consensus_of_a_gpu_array():
    agreed = cunmf.consensus(cupy_array(B), 3, n_init=10, device="cuda")
    assert error(B, agreed.W.get(), agreed.H.get()) < 1e-2


def test_bad_values_and_indices_on_the_gpu_are_refused():
    with pytest.raises(cunmf.InvalidInput, match="negative"):
        factors(tensor(-B))
    with pytest.raises(cunmf.InvalidInput, match="index"):
        factors(cupy_csr(S.indptr, S.indices + 1, S.data))


def test_more_than_the_gpu_holds():
    cupy = pytest.importorskip("cupy")
    side = int((cunmf.system_info().gpus[0].memory_bytes / 2) ** 0.5)
    X = cupy.broadcast_to(cupy.ones(1, np.float32), (side, side))  # twice the GPU, once laid out
    with pytest.raises(cunmf.OutOfDeviceMemory, match=r"\d+ bytes needed, \d+ bytes free"):
        cunmf.NMF(2).fit(X)
    assert cunmf.NMF(3, device="cuda").fit(B).relative_error_ < 1e-3


def restarted_error(X):
    """Its factors are small, and its workspace is cuBLAS's 4 MiB at least."""
    return cunmf.NMF(3, n_init=2).fit(X).relative_error_


def test_pytorch_lends_the_workspace_and_gets_it_back():
    torch, X = torch_on_gpu(), tensor(B)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    assert restarted_error(X) < 1e-2
    assert torch.cuda.max_memory_allocated() >= before + 2**22
    assert torch.cuda.memory_allocated() == before


def test_pytorchs_limit_is_out_of_device_memory():
    torch, X = torch_on_gpu(), tensor(B)
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**21) / total)
    try:
        with pytest.raises(cunmf.OutOfDeviceMemory):
            restarted_error(X)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert restarted_error(X) < 1e-2


def test_cupy_lends_the_workspace_and_its_limit_is_out_of_device_memory():
    cupy, X = pytest.importorskip("cupy"), cupy_array(B)
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        pool.set_limit(size=2**21)
        with pytest.raises(cunmf.OutOfDeviceMemory):
            restarted_error(X)
        pool.set_limit(size=0)
        gc.collect()
        assert restarted_error(X) < 1e-2
        assert pool.total_bytes() >= 2**22
        assert pool.used_bytes() == 0


def test_a_small_fit_leaves_cuda_alone_and_repeats_once_the_gpu_has_started():
    run_script(
        """
        import numpy as np, cunmf
        X = np.random.default_rng(0).random((3000, 1000), np.float32)
        fit = lambda k, **more: cunmf.NMF(k, n_threads=1, **more).fit(X)
        first = fit(10)
        assert first.device_ == "cpu"
        loaded = open("/proc/self/maps").read()
        assert "libcuda" not in loaded and "libcublas" not in loaded
        fit(2, device="cuda")
        assert fit(10).components_.tobytes() == first.components_.tobytes()
        assert fit(11).device_ == "cuda:0"
        """
    )


def test_auto_warns_when_the_cpu_takes_over():
    torch = torch_on_gpu()
    X = np.ones((20_000, 10_000), np.float32)
    assert cunmf.NMF(1, n_threads=1).fit(X).device_ == "cuda:0"
    taken = torch.empty(torch.cuda.mem_get_info()[0] - 2**28, dtype=torch.uint8, device="cuda")
    try:
        with pytest.warns(cunmf.GpuFailureWarning, match="too little memory"):
            model = cunmf.NMF(1, n_threads=1).fit(X)
    finally:
        del taken
        torch.cuda.empty_cache()
    assert model.device_ == "cpu"
    assert model.relative_error_ < 1e-3


@pytest.mark.parametrize("form", FORMS)
def test_weighting_and_matching_pass_through_the_host_and_come_back(form, tmp_path):
    X = FORMS[form][1]()
    names = [f"term {j}" for j in range(20)]
    model = cunmf.NMF(3, tfidf=True)
    W = model.fit_transform(cunmf.Dataset(X, None, names))
    model.save(tmp_path)
    alone = cunmf.load(tmp_path).transform(cunmf.Dataset(C[:, ::-1], None, names), device="cpu")
    turned = model.transform(cunmf.Dataset(X, None, names[::-1]))
    assert space_of(W).gpu == space_of(turned).gpu == space_of(X).gpu
    assert_close(on_host(turned), alone, 1e-2)


def test_gene_programs_agree_with_the_cpus_and_resume(tmp_path):
    random = np.random.default_rng(0)
    spectra = 1 + 9 * np.kron(np.eye(3), np.ones(20))
    counts = random.poisson(random.dirichlet([0.2] * 3, 300) @ spectra)
    expected = cunmf.gene_programs(counts, 3, n_init=8, device="cpu")
    for _ in "fitting", "resuming":
        found = cunmf.gene_programs(counts, 3, n_init=8, device="cuda", checkpoint=tmp_path)
        assert found.report["device"].startswith("cuda")
        assert_close(found.gene_scores, expected.gene_scores, 1e-2)
        assert_close(found.usages, expected.usages, 1e-2)

"""cunmf's CPU path beside scikit-learn, both from Python, on the same threads and precision."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
import sklearn
from common import (
    available,
    default_fit,
    describe_machine,
    geometric_mean,
    load,
    relative_error,
    timed,
)
from sklearn.decomposition import NMF, _nmf

import cunmf

# The input, the peer's seconds, ours, and a remark.
Row = tuple[str, float, float, str]
TEXT = "20news" if available("20news") else "generated"


def label(name: str, k: int, dtype: str = "float32") -> str:
    return f"{name} k={k}" + ("" if dtype == "float32" else " f64")


def per_iteration(*models: Any, X: Any, k: int) -> list[float]:
    """Each model's time for one iteration, at best of three turns, with set-up left out."""
    random = np.random.default_rng(0)
    level = np.sqrt(X.mean() / k)
    W, H = (
        (level * random.uniform(0.1, 2, shape)).astype(X.dtype)
        for shape in ((X.shape[0], k), (k, X.shape[1]))
    )

    def fit(model: Any, iterations: int) -> None:
        model.set_params(n_components=k, init="custom", solver="mu", tol=0, max_iter=iterations)
        model.fit(X, W=W.copy(), H=H.copy())

    def between_updates(model: Any) -> float:
        """scikit-learn's set-up forms WH, and varies by more than many iterations take."""
        stamps, update = [], _nmf._multiplicative_update_w

        def stamped(*arguments: Any, **keywords: Any) -> Any:
            stamps.append(time.perf_counter())
            return update(*arguments, **keywords)

        with patch.object(_nmf, "_multiplicative_update_w", stamped):
            fit(model, 10)
        return float(np.median(np.diff(stamps)))

    def long_less_short(model: Any) -> float:
        short = timed(lambda: fit(model, 1), 0.1)[0]
        return (timed(lambda: fit(model, 31), 0.2)[0] - short) / 30

    def turn(model: Any) -> float:
        return between_updates(model) if isinstance(model, NMF) else long_less_short(model)

    return list(np.min([[turn(model) for model in models] for _ in range(3)], axis=0))


def iterations(beta: float, *cases: tuple[str, int, str]) -> Iterator[Row]:
    for name, k, dtype in cases:
        if available(name):
            X = load(name, dtype, tfidf=beta == 2 and name == TEXT)
            models = NMF(beta_loss=beta), cunmf.NMF(beta_loss=beta, device="cpu")
            peer, ours = per_iteration(*models, X=X, k=k)
            dense = beta == 2 and isinstance(X, np.ndarray)
            remark = f"{4 * X.size * k / ours / 1e9:.0f} GFLOP/s" if dense else ""
            yield label(name, k, dtype), peer, ours, remark


def share_of_gemm() -> Iterator[Row]:
    """The peer is the time that an iteration's two products would take at square GEMM's rate."""
    X, A = load("dense"), np.ones((2048, 2048), np.float32)
    for k in (32, 128):
        (ours,) = per_iteration(cunmf.NMF(device="cpu"), X=X, k=k)
        rate = 2 * 2048**3 / timed(lambda: A @ A)[0]
        yield label("dense", k), 4 * X.size * k / rate, ours, f"GEMM at {rate / 1e9:.0f} GFLOP/s"


def f32(name: str, *ranks: int) -> list[tuple[str, int, str]]:
    return [(name, k, "float32") for k in ranks]


def default_fits(init: str | None, *cases: tuple[str, int, str]) -> Iterator[Row]:
    for name, k, dtype in cases:
        if available(name):
            X = load(name, dtype, tfidf=init is None)
            model = NMF(k, init=init, random_state=0)
            peer, W = timed(lambda model=model, X=X: model.fit_transform(X))
            goal = relative_error(X, W, model.components_)
            ours, error = default_fit(X, k)
            yield label(name, k, dtype), peer, ours, f"error {error:.5f} against {goal:.5f}"


def fitted_cases() -> Iterator[tuple[str, Any, int]]:
    for name, k in ((TEXT, 32), ("kos", 10), ("orl", 25), ("spectrogram", 16)):
        if available(name):
            yield label(name, k), load(name, tfidf=name in (TEXT, "kos")), k


def svd_starts() -> Iterator[Row]:
    for name, X, k in fitted_cases():
        peer, _ = timed(lambda X=X, k=k: _nmf._initialize_nmf(X, k, "nndsvd", random_state=0))
        ours = cunmf.NMF(k, init="nndsvd", solver="cd", max_iter=1, device="cpu")
        yield name, peer, timed(lambda ours=ours, X=X: ours.fit(X))[0], "ours with one iteration"


def transforms(rows: slice) -> Iterator[Row]:
    for name, X, k in fitted_cases():
        ours = cunmf.NMF(k, device="cpu").fit(X)
        peer = NMF(k, max_iter=1, init="random").fit(X).set_params(max_iter=200)
        peer.components_ = ours.components_
        batch = X[rows]
        seconds = (timed(lambda m=m, batch=batch: m.transform(batch), 0.3)[0] for m in (peer, ours))
        yield name, *seconds, ""


def many_small_iterations() -> Iterator[Row]:
    X = load("small")
    for k in (5, 12):
        settings = {"solver": "mu", "beta_loss": 1, "init": "random", "tol": 0, "max_iter": 10_000}
        models = NMF(k, **settings), cunmf.NMF(k, device="cpu", **settings)
        yield label("96 x 500", k), *(timed(lambda m=m: m.fit(X))[0] for m in models), ""


def threads() -> Iterator[Row]:
    for name, k, beta in ((TEXT, 32, 2), (TEXT, 32, 1), ("dense", 32, 2), ("spectrogram", 16, 1)):
        models = (cunmf.NMF(beta_loss=beta, device="cpu", n_threads=count) for count in (1, 2))
        yield (
            f"{label(name, k)} beta={beta}",
            *per_iteration(*models, X=load(name), k=k),
            "",
        )


WORK: dict[str, tuple[str, float, Callable[[], Iterator[Row]]]] = {
    "sparse-mu": ("Sparse mu iteration", 8, lambda: iterations(2, *f32(TEXT, 10, 32, 100))),
    "sparse-mu-other": (
        "Sparse mu iteration, other shapes",
        8,
        lambda: iterations(
            2, (TEXT, 20, "float64"), *f32("tall", 17), *f32("wide", 50), *f32("pbmc", 10)
        ),
    ),
    "sparse-kl": (
        "Sparse KL iteration",
        20,
        lambda: iterations(1, *f32(TEXT, 10, 32), ("kos", 20, "float64"), *f32("pbmc", 13)),
    ),
    "dense-mu": (
        "Dense mu iteration",
        1.5,
        lambda: iterations(
            2, *f32("dense", 8, 32, 128), *f32("dense-wide", 21), ("orl", 25, "float64")
        ),
    ),
    "dense-gemm": ("Dense mu iteration, as a share of square GEMM's rate", 0.8, share_of_gemm),
    "dense-kl": (
        "Dense KL iteration",
        5,
        lambda: iterations(1, *f32("dense", 8, 32), ("spectrogram", 20, "float64")),
    ),
    "dense-is": (
        "Dense Itakura-Saito iteration",
        5,
        lambda: iterations(0, *f32("dense", 8, 32), ("spectrogram", 20, "float64")),
    ),
    "sparse-fit": (
        "Default fit, sparse",
        20,
        lambda: default_fits(
            None,
            *f32(TEXT, 10, 20, 32, 50),
            ("kos", 15, "float64"),
            *f32("pbmc", 12),
            *f32("tall", 17),
            *f32("wide", 12),
        ),
    ),
    "dense-fit": (
        "Default fit, dense, beside init=nndsvd",
        6,
        lambda: default_fits(
            "nndsvd", *f32("orl", 25), *f32("jasper", 4), ("spectrogram", 20, "float64")
        ),
    ),
    "svd": ("SVD start", 5, svd_starts),
    "transform": ("transform of a batch", 5, lambda: transforms(slice(None))),
    "transform-row": ("transform of one row", 5, lambda: transforms(slice(7, 8))),
    "small-kl": ("96 x 500, KL, 10,000 iterations", 10, many_small_iterations),
    "threads": ("Two threads against one (not a peer)", 1.8, threads),
}


def keep_to_avx2() -> None:
    """OpenBLAS and NumPy choose their kernels as they load, so the script starts again."""
    settings = {
        "CUNMF_INSTRUCTION_SET": "AVX2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL",
        "OPENBLAS_CORETYPE": "Haswell",
    }
    if "NPY_DISABLE_CPU_FEATURES" not in os.environ:
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default all")
    parser.add_argument("--avx2", action="store_true", help="keep both libraries from AVX-512")
    arguments = parser.parse_args()
    if arguments.avx2:
        keep_to_avx2()
    chosen = arguments.work or list(WORK)
    if unknown := set(chosen).difference(WORK):
        parser.error(f"unknown work: {', '.join(unknown)}")
    began = time.perf_counter()
    print(f"{describe_machine()}; scikit-learn {sklearn.__version__}")
    if TEXT != "20news":
        print("CUNMF_DATA holds no real matrices, so only generated ones are used")
    summary = ["| Work | Target | Mean ratio | Least | Most |", "|---|---|---|---|---|"]
    for title, target, rows in (WORK[name] for name in chosen):
        print(f"\n{title}")
        ratios = []
        for name, peer, ours, remark in rows():
            ratios.append(peer / ours)
            times = f"{peer * 1e3:10.2f} ms {ours * 1e3:9.2f} ms"
            print(f"  {name:26}{times} {ratios[-1]:7.2f}x  {remark}", flush=True)
        cells = (target, geometric_mean(ratios), min(ratios), max(ratios))
        summary.append(f"| {title} | " + " | ".join(f"{cell:.3g}x" for cell in cells) + " |")
    print("", *summary, f"({time.perf_counter() - began:.0f} s)", sep="\n")


if __name__ == "__main__":
    main()

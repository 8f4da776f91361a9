"""Inputs, timing and tables for the Python benchmarks."""

import math
import os
import subprocess
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer

import cunmf

REAL = {
    "20news": "20news/counts.mtx.gz",
    "kos": "kos/docword.kos.txt.gz",
    "pbmc": "pbmc/counts.npz",
    "orl": "orl/faces.npy",
    "jasper": "jasper/pixels.npy",
}
# Documents, terms, non-zeros and topics.
CORPORA = {
    "generated": (18_846, 40_795, 1_050_229, 20),
    "tall": (200_000, 2_000, 2_000_000, 20),
    "wide": (2_000, 200_000, 2_000_000, 20),
}
DENSE = {"dense": (20_000, 2_000), "dense-wide": (500, 30_000), "spectrogram": (513, 6_000)}

warnings.simplefilter("ignore")


def available(name: str) -> bool:
    folder = os.environ.get("CUNMF_DATA")
    return name not in REAL or bool(folder and Path(folder, REAL[name]).exists())


def corpus(*shape: object) -> Any:
    """By name or by size; the same matrix that the C++ benchmarks get."""
    tool = Path(os.environ["CUNMF_BIN"]).with_name("pipe_corpus")
    with subprocess.Popen([tool, *map(str, shape)], stdout=subprocess.PIPE) as process:

        def read(dtype: type, count: int) -> Any:
            array: Any = np.empty(count, dtype)
            if process.stdout.readinto(array) != array.nbytes:  # type: ignore[union-attr]
                raise RuntimeError("pipe_corpus ended early")
            return array

        rows, columns = read(np.int64, 2)
        offsets = read(np.int64, rows + 1).astype(np.int32)
        indices, values = read(np.int32, offsets[-1]), read(np.float32, offsets[-1])
    return scipy.sparse.csr_array((values, indices, offsets), (rows, columns))


def low_rank(rows: int, columns: int, rank: int = 20) -> Any:
    """Half-zero exponential factors, with 10% multiplicative noise."""
    random = np.random.default_rng(0)
    W, H = (
        random.exponential(size=shape) * (random.random(shape) < 0.5)
        for shape in ((rows, rank), (rank, columns))
    )
    return (W @ H + 0.01) * random.gamma(100, 0.01, (rows, columns))


@cache
def load(name: str, dtype: str = "float32", tfidf: bool = False) -> Any:
    if name in REAL:
        X = cunmf.read(Path(os.environ["CUNMF_DATA"], REAL[name])).X
    elif name in CORPORA:
        X = corpus(*CORPORA[name]).astype(np.float64)
    else:
        X = low_rank(*DENSE.get(name, (96, 500)))
    if tfidf:
        X = TfidfTransformer().fit_transform(X)
    if scipy.sparse.issparse(X):
        X = scipy.sparse.csr_array(X)
        X.sort_indices()
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X.astype(dtype)


def variable_genes() -> tuple[scipy.sparse.csr_array, Any]:
    """pbmc's 2,000 most often detected genes, scaled to unit variance, and their positions."""
    X = load("pbmc", "float64").tocsc()
    genes = np.argsort(-np.diff(X.indptr), kind="stable")[:2000]
    X = X[:, genes]
    deviation = np.sqrt(X.multiply(X).mean(axis=0) - X.mean(axis=0) ** 2)
    return scipy.sparse.csr_array(X.multiply(1 / deviation)).astype(np.float32), genes


def timed(call: Callable[[], Any], budget: float = 0.6) -> tuple[float, Any]:
    """The least time of as many calls as fit the budget, and the last one's result."""
    time.sleep(0.12)  # the other library's idle threads spin for a tenth of a second
    least, spent = math.inf, 0.0
    while spent < budget:
        began = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - began
        least, spent = min(least, seconds), spent + seconds
    return least, result


def relative_error(X: Any, W: Any, H: Any) -> float:
    """In float64, by the same code for every library."""
    X, W, H = X.astype(np.float64), np.asarray(W, np.float64), np.asarray(H, np.float64)
    total = (X * X).sum()
    loss = total - 2 * ((X @ H.T) * W).sum() + ((W.T @ W) * (H @ H.T)).sum()
    return math.sqrt(max(loss, 0) / total)


def default_fit(X: Any, k: int) -> tuple[float, float]:
    """The time of a whole default fit, to its own stop, and its error."""
    model = cunmf.NMF(k, device="cpu")
    seconds, W = timed(lambda: model.fit_transform(X))
    return seconds, relative_error(X, W, model.components_)


def geometric_mean(values: list[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values))


def describe_machine() -> str:
    info = cunmf.system_info()
    return f"cunmf {info.version}, {info.instruction_set}, {info.threads} threads"

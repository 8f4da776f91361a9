"""What the Python layer adds to a tiny fit, beyond scikit-learn's own validation of the input."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import scipy.sparse
from sklearn.utils.validation import validate_data

import cunmf
from cunmf import _core
from cunmf._inputs import Input
from cunmf._processes import ALONE


def median_microseconds(calls: list[Callable[[], object]], rounds: int = 3000) -> list[float]:
    """The calls take turns, so that each sees the same machine."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, taken in zip(calls, times, strict=True):
            began = time.perf_counter()
            call()
            taken.append(time.perf_counter() - began)
    return [1e6 * statistics.median(taken) for taken in times]


def measure(name: str, X: object) -> None:
    model = cunmf.NMF(3, solver="mu", init="random", random_state=0, tol=0, max_iter=1)
    V = Input(X)
    views = V.lend(V.space), V.output((V.shape[0], 3))[1], V.output((3, V.shape[1]))[1]
    options = model._options(V, 1)
    whole, library, validation = median_microseconds(
        [
            lambda: model.fit_transform(X),
            lambda: _core.fit(*views, options, None, None, None, ALONE),
            lambda: validate_data(model, X, accept_sparse=True, dtype=[np.float64, np.float32]),
        ]
    )
    added = whole - library - validation
    print(f"{name:<8}{whole:>14.0f}{library:>14.0f}{validation:>14.0f}{added:>14.0f}")


if __name__ == "__main__":
    dense = np.random.default_rng(0).random((30, 20))
    print("30 x 20, k = 3, one iteration; median microseconds")
    print(f"{'':<8}{'fit_transform':>14}{'library':>14}{'validation':>14}{'Python adds':>14}")
    measure("dense", dense)
    measure("CSR", scipy.sparse.csr_array(dense))

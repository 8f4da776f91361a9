"""Whether default fits are settled and near the best minimum, and find what was planted."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from common import load, timed
from scipy.optimize import linear_sum_assignment

import cunmf

LOSSES = {"Frobenius": 2, "KL": 1}
Random = np.random.Generator


def proportions(W: Any, H: Any) -> Any:
    parts = W * H.sum(axis=1)
    return parts / np.maximum(parts.sum(axis=1, keepdims=True), 1e-30)


def kl() -> None:
    for name, k in (("pbmc", 6), ("pbmc", 10), ("20news", 10), ("kos", 10)):
        X, model = load(name), cunmf.NMF(k, beta_loss=1, n_threads=1, device="cpu")
        seconds, _ = timed(lambda model=model, X=X: model.fit(X))
        print(
            f"{name}, k = {k}: KL {model.loss_history_[-1]:,.0f} in {seconds:.2f} s on one thread"
        )


def ratings_split() -> tuple[Any, Any, Any, Any]:
    """Nine tenths as a matrix, and the rest as rows, columns and values."""
    path = Path(os.environ["CUNMF_DATA"], "ratings/movielens.csv.gz")
    users, films, values = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in (users, films))
    test = np.random.default_rng(0).random(len(values)) < 0.1
    shape = (rows.max() + 1, columns.max() + 1)
    X = scipy.sparse.csr_array((values[~test], (rows[~test], columns[~test])), shape, np.float32)
    test &= np.isin(columns, columns[~test])
    return X, rows[test], columns[test], values[test]


def ratings() -> None:
    X, rows, columns, values = ratings_split()
    for k in (2, 10, 30):
        model = cunmf.NMF(k, missing="ignore-absent", random_state=0, device="cpu")
        seconds, W = timed(lambda model=model: model.fit_transform(X))
        errors = (W[rows] * model.components_.T[columns]).sum(axis=1) - values
        print(
            f"ratings, k = {k}: held-out RMSE {np.sqrt(np.mean(errors**2)):.3f} in {seconds:.2f} s"
        )


def settled() -> None:
    """The share of rows whose proportions move by over 0.1 in 1,000 more iterations."""
    ranks = {"20news": 10, "kos": 10, "pbmc": 6, "orl": 25, "jasper": 4}
    cases = [(name, load(name), k, "error") for name, k in ranks.items()]
    for name, X, k, missing in (*cases, ("ratings", ratings_split()[0], 10, "ignore-absent")):
        for loss, beta in LOSSES.items():
            model = cunmf.NMF(k, beta_loss=beta, missing=missing, random_state=0)
            W, H, iterations = model.fit_transform(X), model.components_, model.n_iter_
            model.set_params(init="custom", tol=0, max_iter=1000)
            later = proportions(model.fit_transform(X, W=W, H=H), model.components_)
            moved = np.mean(abs(proportions(W, H) - later).max(axis=1) > 0.1)
            print(
                f"{name}, k = {k}, {loss}: {iterations} iterations; then {moved:.1%} of rows move"
            )


def minima() -> None:
    shares = []
    problems = {"20news": (10, 20, 32), "kos": (10, 15, 20), "pbmc": (10, 16), "orl": (10,)}
    for name, ranks in problems.items():
        X = load(name, tfidf=name != "orl")
        for k in ranks:
            models = cunmf.NMF(k), cunmf.NMF(k, init="random", n_init=20, random_state=0)
            one, best = (1 - model.fit(X).relative_error_ ** 2 for model in models)
            shares.append(one / best)
            print(
                f"{name}, k = {k}: {shares[-1]:.4f} of what the best of 20 random starts explains"
            )
    print(f"mean: {np.mean(shares):.5f}")


def sparse_factor(random: Random, *shape: int) -> Any:
    return random.gamma(1, size=shape) * (random.random(shape) < 0.4)


def plain(random: Random) -> tuple[Any, Any]:
    return sparse_factor(random, 200, 6), 5 * sparse_factor(random, 6, 100)


def skewed(random: Random) -> tuple[Any, Any]:
    W, H = plain(random)
    return W * random.lognormal(0, 1.5, (200, 1)), H * random.lognormal(0, 1, 100)


def blocky(random: Random) -> tuple[Any, Any]:
    members = np.eye(12)
    return members[np.arange(200) % 12], 5 * members[:, random.permutation(100) % 12]


def noisy(random: Random) -> tuple[Any, Any]:
    W, H = plain(random)
    return W / 10, H


def judge(make: Callable[[Random], tuple[Any, Any]], beta: int, hidden: float, seed: int) -> Any:
    """The worst component's cosine, and the error in the means over that of each column's mean."""
    random = np.random.default_rng(seed)
    W, H = make(random)
    X = random.poisson(W @ H).astype(np.float32)
    holes = random.random(X.shape) < hidden
    X[holes] = np.nan
    model = cunmf.NMF(len(H), beta_loss=beta, missing="ignore", random_state=seed)
    errors = model.fit_transform(X) @ model.components_ - W @ H
    found, planted = (
        A / np.maximum(np.linalg.norm(A, axis=1, keepdims=True), 1e-30)
        for A in (model.components_, H)
    )
    cosines = found @ planted.T
    judged = holes if hidden else ~holes
    baseline = np.nanmean(X, axis=0) - W @ H
    return (
        cosines[linear_sum_assignment(-cosines)].min(),
        np.linalg.norm(errors[judged]) / np.linalg.norm(baseline[judged]),
    )


def sweep() -> None:
    print("Poisson counts, ten seeds: the worst cosine, and the error over the column means'")
    for make in (plain, skewed, blocky, noisy):
        for hidden in (0, 0.4):
            for loss, beta in LOSSES.items():
                cosines, errors = np.transpose([judge(make, beta, hidden, s) for s in range(10)])
                print(
                    f"{make.__name__}, {hidden:.0%} missing, {loss}:",
                    f"cosine {np.median(cosines):.3f}, at worst {cosines.min():.3f};",
                    f"error {np.median(errors):.2f}, at worst {errors.max():.2f}",
                )

"""How good the default answers are, and how fast many restarts are beside scikit-learn's."""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import default_quality
import numpy as np
import rank_quality
from common import available, describe_machine, load, relative_error, timed, variable_genes
from joblib import Parallel, delayed
from sklearn.decomposition import NMF

import cunmf


def defaults() -> None:
    for name, k in (("orl", 25), ("jasper", 4)):
        X = load(name)
        peer = NMF(k, random_state=0)
        theirs = relative_error(X, peer.fit_transform(X), peer.components_)
        ours = cunmf.NMF(k).fit(X).relative_error_
        print(f"{name}, k = {k}: relative error {ours:.5f}; scikit-learn {theirs:.5f}")
    X = load("kos")
    ours = cunmf.NMF(10, beta_loss=1).fit(X).loss_history_[-1]
    theirs = NMF(10, beta_loss=1, solver="mu", random_state=0).fit(X).reconstruction_err_ ** 2 / 2
    print(f"kos, k = 10: KL divergence {ours:,.0f}; scikit-learn {theirs:,.0f}")


def text() -> None:
    X = load("20news", tfidf=True)
    for k in (10, 20, 32, 50):
        seconds, explained = [], []
        for model in (NMF(k, random_state=0), cunmf.NMF(k, device="cpu")):
            taken, W = timed(lambda model=model: model.fit_transform(X))
            seconds.append(taken)
            explained.append(1 - relative_error(X, W, model.components_) ** 2)
        print(
            f"20news, k = {k}: {explained[1] / explained[0]:.4f} of what scikit-learn explains, "
            f"in {seconds[1]:.3f} s against {seconds[0]:.2f} s ({seconds[0] / seconds[1]:.1f}x)"
        )


def peer_restart(X: Any, seed: int) -> float:
    model = NMF(10, init="random", max_iter=1000, random_state=seed)
    return relative_error(X, model.fit_transform(X), model.components_) ** 2


def restarts(peer_fits: int) -> None:
    X, _ = variable_genes()
    seconds, model = timed(lambda: cunmf.NMF(10, n_init=100, device="cpu").fit(X))
    ours = np.median(model.restart_losses_) / (X.data.astype(float) ** 2).sum()
    with Parallel(2) as parallel:
        parallel(delayed(abs)(i) for i in range(2))
        began = time.perf_counter()
        losses = parallel(delayed(peer_restart)(X, seed) for seed in range(peer_fits))
        peer = (time.perf_counter() - began) * 100 / peer_fits
    print(
        f"pbmc, 100 restarts at k = 10: {seconds:.2f} s against {peer:.0f} s (from {peer_fits} "
        f"fits; {peer / seconds:.1f}x); median loss {ours / np.median(losses) - 1:+.1e} relatively"
    )


def planted_measurements(k: int, random: np.random.Generator) -> Any:
    W, H = (
        random.exponential(size=shape) * (random.random(shape) < 0.5)
        for shape in ((300, k), (k, 200))
    )
    V = W @ H
    return np.maximum(V + 0.1 * np.sqrt((V**2).mean()) * random.normal(size=V.shape), 0)


def planted_counts(k: int, random: np.random.Generator) -> Any:
    return random.poisson(60 * random.dirichlet([0.2] * k, 600) @ random.dirichlet([0.1] * 400, k))


def planted_ranks() -> None:
    for make in (planted_measurements, planted_counts):
        found = []
        for seed in range(20):
            k = 3 + seed * 13 // 20
            X = make(k, np.random.default_rng(seed)).astype(np.float32)
            found.append((k, cunmf.select_rank(X, range(2, 21)).best))
        misses = [pair for pair in found if pair[0] != pair[1]]
        print(f"{make.__name__}: {20 - len(misses)} of 20 right; (planted, chosen): {misses}")


def real_ranks() -> None:
    counts = load("pbmc")[:, variable_genes()[1]]
    for name, X in (("kos", load("kos")), ("pbmc", load("pbmc")), ("pbmc, 2,000 genes", counts)):
        survey = cunmf.select_rank(X, [*range(4, 21, 2), 25, 30, 40], n_init=1)
        print(f"{name}: k = {survey.best}, plateau {survey.plateau}")


def cell_types() -> None:
    types = np.loadtxt(
        Path(os.environ["CUNMF_DATA"], "pbmc/cell_types.txt"), dtype=str, delimiter="\t"
    )
    W = cunmf.consensus(variable_genes()[0], 10, n_init=20).W
    shares = W / W.sum(axis=1, keepdims=True)
    means = {str(name): shares[types == name].mean(axis=0) for name in np.unique(types)}
    for name, own in means.items():
        others = np.max([mean for other, mean in means.items() if other != name], axis=0)
        best = np.argmax(own - others)
        print(f"{name}: component {best} has {own[best]:.2f}, others at most {others[best]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-fits", type=int, default=20, help="of scikit-learn's 100 restarts")
    parts = {
        "defaults": defaults,
        "text": text,
        "restarts": lambda: restarts(arguments.peer_fits),
        "planted": planted_ranks,
        "ranks": real_ranks,
        "cells": cell_types,
        "kl": default_quality.kl,
        "ratings": default_quality.ratings,
        "minima": default_quality.minima,
        "settled": default_quality.settled,
        "sweep": default_quality.sweep,
        "rank-sweep": rank_quality.main,
    }
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    arguments = parser.parse_args()
    print(describe_machine())
    for name in arguments.parts or parts:
        if name not in parts:
            parser.error(f"unknown part: {name}")
        if name in ("planted", "sweep", "rank-sweep") or available("pbmc"):
            parts[name]()
        else:
            print(f"{name}: skipped, since CUNMF_DATA holds no real matrices")


if __name__ == "__main__":
    main()

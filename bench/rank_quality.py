"""How often select_rank finds a planted rank, on seeded data of many kinds."""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import cunmf

Random = np.random.Generator
KL = {"beta_loss": "kullback-leibler"}


def product(k: int, random: Random, rows: int = 200, columns: int = 100) -> Any:
    W, H = (
        random.exponential(size=s) * (random.random(s) < 0.5) for s in ((rows, k), (k, columns))
    )
    return W @ H


def noisy(V: Any, share: float, random: Random) -> Any:
    return np.maximum(V + share * np.sqrt((V**2).mean()) * random.normal(size=V.shape), 0)


def rates(k: int, random: Random, depth: float) -> Any:
    return depth * random.dirichlet([0.2] * k, 300) @ random.dirichlet([0.1] * 200, k)


def measurements(k: int, random: Random) -> Any:
    return noisy(product(k, random), 0.1, random)


def precise_measurements(k: int, random: Random) -> Any:
    return noisy(product(k, random), 0.005, random)


def weak_component(k: int, random: Random) -> Any:
    return noisy(product(k - 1, random) + 0.1 * product(1, random), 0.02, random)


def pixels(k: int, random: Random) -> Any:
    V = product(k, random)
    return np.round(50 * np.maximum(V * (1 + 0.3 * random.normal(size=V.shape)), 0))


def rounded(k: int, random: Random) -> Any:
    return np.round(measurements(k, random))


def counts(k: int, random: Random) -> Any:
    return random.poisson(rates(k, random, 60))


def negative_binomial(k: int, random: Random) -> Any:
    means = rates(k, random, 1000)
    return random.poisson(means * random.gamma(2, 1 / 2, means.shape))


def sparse_negative_binomial(k: int, random: Random) -> Any:
    means = rates(k, random, 100)
    return random.poisson(means * random.gamma(2, 1 / 2, means.shape))


def mild_negative_binomial(k: int, random: Random) -> Any:
    means = rates(k, random, 300)
    return random.poisson(means * random.gamma(10, 1 / 10, means.shape))


def counts_with_a_huge_row(k: int, random: Random) -> Any:
    means = rates(k, random, 1000)
    means[0] *= 1e4
    return random.poisson(means)


def measurements_with_a_huge_row(k: int, random: Random) -> Any:
    V = measurements(k, random)
    V[V.sum(axis=1).argmax()] *= 1e4
    return V


def small_counts(k: int, random: Random) -> Any:
    return random.poisson(random.gamma(1, 1, (60, k)) @ random.gamma(1, 2, (k, 25)))


def small_measurements(k: int, random: Random) -> Any:
    return noisy(product(k, random, 30, 15), 0.1, random)


def holes(k: int, random: Random) -> Any:
    V = measurements(k, random)
    return np.where(random.random(V.shape) < 0.3, np.nan, V)


def ratings(k: int, random: Random) -> Any:
    V = 1 + noisy(product(k - 1, random), 0.2, random)  # the offset is a component too
    return scipy.sparse.csr_array(V * (random.random(V.shape) < 0.4))


# Each kind's maker, the ranks to plant in turn, and the keywords of select_rank.
USUAL, FEW = (3, 4, 5, 6, 8), (2, 3, 4)
KINDS: dict[str, tuple[Callable[[int, Random], Any], tuple[int, ...], dict[str, Any]]] = {
    "measurements": (measurements, USUAL, {}),
    "precise measurements": (precise_measurements, USUAL, {}),
    "one weak component": (weak_component, USUAL, {}),
    "pixels": (pixels, USUAL, {}),
    "rounded measurements": (rounded, USUAL, {}),
    "Poisson counts": (counts, USUAL, KL),
    "negative binomial": (negative_binomial, USUAL, KL),
    "sparse negative binomial": (sparse_negative_binomial, USUAL, KL),
    "mild negative binomial": (mild_negative_binomial, USUAL, KL),
    "counts, one huge row": (counts_with_a_huge_row, USUAL, KL),
    "measurements, one huge row": (measurements_with_a_huge_row, USUAL, {}),
    "small counts": (small_counts, FEW, {}),
    "small measurements": (small_measurements, FEW, {}),
    "dense counts, ignore-absent": (counts, USUAL, {"missing": "ignore-absent"}),
    "30% NaN": (holes, USUAL, {"missing": "ignore"}),
    "ratings": (ratings, USUAL, {"missing": "ignore-absent"}),
}


def sweep(name: str, seeds: int) -> None:
    make, planted, keywords = KINDS[name]
    misses, widths = [], []
    for seed in range(seeds):
        k = planted[seed % len(planted)]
        X = make(k, np.random.default_rng(seed)).astype(np.float32)
        survey = cunmf.select_rank(X, range(1, k + 6), **keywords)
        widths.append(survey.plateau[1] - survey.plateau[0] + 1)
        if survey.best != k:
            misses.append((k, survey.best))
    print(
        f"{name}: {seeds - len(misses)} of {seeds} right; the plateau has "
        f"{np.mean(widths):.1f} ranks; (planted, chosen): {misses}",
        flush=True,
    )


def main(kinds: list[str] | None = None, seeds: int = 10) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cunmf.RankAtEdgeWarning)
        for name in kinds or KINDS:
            sweep(name, seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help="; ".join(KINDS))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.kinds) - KINDS.keys():
        parser.error(f"unknown kind: {min(unknown)}")
    main(arguments.kinds, arguments.seeds)

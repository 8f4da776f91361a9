"""Tables from the "figure" lines of gpu-check's logs, ending with each figure beside its target.

usage: report.py LOG...   A later figure replaces an earlier one of the same name.
"""

import re
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

Figures = dict[str, dict[str, float]]
# The work, the unit, ">=" or "<", the target, and the measurement. That raises KeyError if it was
# not made, and gives text if it settles nothing.
Target = tuple[str, str, str, float, Callable[[], float | str]]


def read(logs: list[str]) -> Figures:
    figures: Figures = {}
    for log in logs:
        text = Path(log).read_text(errors="replace")
        for name, pairs in re.findall(r"^figure (\S+)(.*)\n", text, re.MULTILINE):
            figures[name] = {key: float(value) for key, value in re.findall(r"(\S+)=(\S+)", pairs)}
    return figures


def print_table(figures: Figures, title: str, pattern: str, columns: list[str]) -> None:
    rows = {name: values for name, values in figures.items() if re.match(pattern, name)}
    if rows:
        print(f"\n{title:<34}", *(f"{column:>12}" for column in columns))
    for name, values in rows.items():
        cells = (f"{values[column]:.4g}" if column in values else "" for column in columns)
        print(f"{name:<34}", *(f"{cell:>12}" for cell in cells))


def print_thresholds(figures: Figures) -> None:
    rows = {name: values for name, values in figures.items() if name.startswith("threshold/")}
    if rows:
        print("\nms at each setting, fastest first")
    for name, values in sorted(rows.items()):
        cells = (f"{key}: {values[key]:.4g}" for key in sorted(values, key=values.__getitem__))
        print(f"{name.removeprefix('threshold/'):<38}", ", ".join(cells))


def print_crossover(figures: Figures, kind: str) -> None:
    """The GPU wins from the first size beyond the last at which it loses."""
    prefix = f"python/crossover/{kind}/"
    sizes = {int(n.removeprefix(prefix)): v for n, v in figures.items() if n.startswith(prefix)}
    for state, start_ups in (("started", 0), ("cold", 1)) if sizes else ():
        lost = [n for n, v in sizes.items() if v["gpu"] + start_ups * v["start_up"] >= v["cpu"]]
        won = [n for n in sizes if n > max(lost, default=0)]
        loses = f"last loses at {max(lost):.2g}" if lost else "never loses"
        wins = f"wins from {min(won):.2g}" if won else "does not win after that"
        print(f"{kind} entries x components: a {state} GPU {loses}, and {wins}")


def targets(figures: Figures) -> Iterator[Target]:
    def value(name: str, key: str) -> float:
        return figures[name][key]

    def over(name: str, key: str) -> float:
        return value(name, key) / value(name, "ms")

    def speed_ups() -> list[float]:
        names = (news, "nytimes", "pubmed")
        return [over(f"{name}/mu/k={k}", "libraries_ms") for name in names for k in (10, 32, 128)]

    def race() -> float | str:
        found = figures["python/nytimes/race/k=32"]
        ratio = found["pytorch_seconds"] / found["seconds"]
        return ratio if found["loss_ratio"] <= 1 or ratio >= 10 else f"over {ratio:.3g}"

    def memory() -> float:
        found = figures["pubmed/fit/k=32"]
        return found["peak_GB"] / (3.5 * found["V_GB"] + 4 * found["factors_GB"])

    def restarts(prefix: str) -> float:
        return sum(value(f"{prefix}cells/restarts/k={k}", "seconds") for k in range(5, 14))

    def in_both(work: str, name: str, key: str, target: float) -> Iterator[Target]:
        unit = "s" if key == "seconds" else key
        for language, prefix in (("C++", ""), ("Python", "python/")):
            yield f"{work}, from {language}", unit, "<", target, partial(value, prefix + name, key)

    def beside(work: str, name: str, key: str, target: float) -> Target:
        return work, "x", ">=", target, partial(over, name, key)

    news = "real-20news" if "real-20news/mu/k=32" in figures else "20news"
    yield beside("nytimes mu, k = 32, over the libraries", "nytimes/mu/k=32", "libraries_ms", 2)
    yield from in_both("nytimes mu, k = 32 (on an H100)", "nytimes/mu/k=32", "ms", 3)
    nine = f"{news}, nytimes, pubmed mu over the libraries"
    yield f"{nine}, mean", "x", ">=", 2, lambda: statistics.geometric_mean(speed_ups())
    yield f"{nine}, least", "x", ">=", 1, lambda: min(speed_ups())
    for name in (news, "pbmc", "nytimes", "pubmed"):
        yield beside(f"{name} KL, k = 32, over the libraries", f"{name}/kl/k=32", "libraries_ms", 3)
    for k in (16, 32, 128):
        yield beside(f"dense mu, k = {k}, over PyTorch", f"python/dense/mu/k={k}", "pytorch_ms", 1)
    yield beside("dense mu, k = 16, of two passes' rate", "dense/mu/k=16", "two_passes_ms", 0.8)
    for name, k in (("orl", 25), ("jasper", 4)):
        yield beside(
            f"{name} mu, k = {k}, over PyTorch", f"python/{name}/mu/k={k}", "pytorch_ms", 5
        )
        yield beside(
            f"{name} mu, k = {k}, over the libraries", f"{name}/mu/k={k}", "libraries_ms", 1
        )
    yield from in_both("nytimes default fit", "nytimes/fit/k=32", "seconds", 0.25)
    yield "nytimes default fit, over PyTorch's mu to equal loss", "x", ">=", 10, race
    yield from in_both("pubmed default fit", "pubmed/fit/k=32", "seconds", 3)
    yield "pubmed default fit, peak memory of 3.5 V + 4 factors", "x", "<", 1, memory
    yield "900 fits, from C++", "s", "<", 10, partial(restarts, "")
    yield "900 fits, from Python and host memory", "s", "<", 10, partial(restarts, "python/")


def print_targets(figures: Figures) -> None:
    print(f"\n{'work':<58}{'measured':>14}{'target':>11}")
    for work, unit, sense, target, measure in targets(figures):
        try:
            found = measure()
        except KeyError:
            found = "not measured"
        verdict = ""
        if not isinstance(found, str):
            verdict = "met" if (found < target if sense == "<" else found >= target) else "MISSED"
            found = f"{found:.3g} {unit}"
        print(f"{work:<58}{found:>14}{f'{sense} {target} {unit}':>11}  {verdict}".rstrip())


def main() -> None:
    figures = read(sys.argv[1:])
    print_table(figures, "part", "kernel/", ["ms", "of_memory", "of_L2", "of_flops"])
    print_thresholds(figures)
    print_table(figures, "crossover, seconds", "python/crossover/", ["cpu", "gpu", "start_up"])
    for kind in ("dense", "sparse"):
        print_crossover(figures, kind)
    iteration = ["ms", "libraries_ms", "pytorch_ms", "floor_ms"]
    print_table(figures, "one iteration", r".*/(mu|kl|auto)/k=", iteration)
    print_table(figures, "default fit", ".*/fit/", ["seconds", "iterations", "peak_GB"])
    print_table(figures, "to equal loss", ".*/race/", ["seconds", "pytorch_seconds", "loss_ratio"])
    print_table(figures, "ceilings", "card", ["copy_GB/s", "L2_GB/s", "float32_TFLOP/s"])
    print_targets(figures)


if __name__ == "__main__":
    main()

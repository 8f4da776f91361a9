"""Times an iteration on one and on two single-threaded MPI ranks, beside docs/scaling.md's formula.

    CUNMF_BIN=build/bin/cunmf python bench/scaling.py

An iteration's time is the difference between a short fit and a long one, each the best of its
repeats. The formula's rates come from the corpus on one rank, and from a matrix of its shape with
one entry a row. So the two-rank time of the corpus is the one that checks the formula.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

LAUNCH = "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader"
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
sys.stdout.write(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024}\\n")
"""
K = 32
VALUE_BYTES = 4
SHORT = 2


class Run(NamedTuple):
    seconds: float
    peaks: list[int]


def fit(command: Path, matrix: Path, ranks: int, iterations: int) -> Run:
    result = matrix.with_name("result")
    flags = f"-k {K} --solver cd --init random --tol 0 --max-iter {iterations} --threads 1 -q"
    line = [*LAUNCH.split(), "-n", str(ranks), sys.executable, "-c", PRINT_PEAK, str(command)]
    line += ["fit", str(matrix), *flags.split(), "--device", "cpu", "-o", str(result)]
    peaks = subprocess.check_output(line, text=True).split()
    report = json.loads((result / "fit.json").read_text())
    if (report["iterations"], report["processes"]) != (iterations, ranks):
        sys.exit(f"the fit of {matrix.name} did not run {iterations} iterations on {ranks} ranks")
    return Run(report["seconds"], sorted(map(int, peaks)))


def time_iteration(command: Path, matrix: Path, ranks: int, iterations: int, repeats: int) -> Run:
    short, long = (
        min(fit(command, matrix, ranks, count) for _ in range(repeats))
        for count in (SHORT, SHORT + iterations)
    )
    return Run((long.seconds - short.seconds) / iterations, long.peaks)


def write_thin(path: Path, rows: int, columns: int) -> None:
    with path.open("w") as file:
        file.write(f"%%MatrixMarket matrix coordinate pattern general\n{rows} {columns} {rows}\n")
        file.writelines(f"{row + 1} {row % columns + 1}\n" for row in range(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--terms", type=int, default=50_000)
    parser.add_argument("--entries", type=int, default=20_000_000)
    parser.add_argument("--iterations", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    if "CUNMF_BIN" not in os.environ:
        parser.error("set CUNMF_BIN to the cunmf command, with make_corpus beside it")
    command = Path(os.environ["CUNMF_BIN"]).resolve()
    m, n, z = arguments.documents, arguments.terms, arguments.entries

    with tempfile.TemporaryDirectory() as folder:
        sizes = map(str, (m, n, z, K))
        subprocess.run([command.with_name("make_corpus"), folder, *sizes], check=True)
        write_thin(Path(folder, "thin.mtx"), m, n)
        thin_one, thin_two, one, two = (
            time_iteration(
                command, Path(folder, name), ranks, arguments.iterations, arguments.repeats
            )
            for name in ("thin.mtx", "counts.mtx")
            for ranks in (1, 2)
        )

    per_entry = (one.seconds - thin_one.seconds) / (z - m)
    per_row = (thin_one.seconds - per_entry * m) / (m + n)
    exchange = max(0.0, thin_two.seconds - thin_one.seconds / 2)
    sent = n * K * VALUE_BYTES  # 2 (P - 1) / P of H, for P = 2
    bandwidth = sent / exchange if exchange > 0 else math.inf
    print(
        f"a = {per_entry * 1e9:.2f} ns, b = {per_row * 1e9:.0f} ns, B = {bandwidth / 1e9:.1f} GB/s"
    )
    print("| Ranks | Measured, ms | Formula, ms | Speed-up | Peak of each, MB | Of one rank's |")
    print("|---|---|---|---|---|---|")
    for ranks, run in enumerate((one, two), 1):
        formula = (per_entry * z + per_row * (m + n) + 2 * (ranks - 1) * sent / bandwidth) / ranks
        peaks = ", ".join(f"{peak / 1e6:.0f}" for peak in run.peaks)
        print(
            f"| {ranks} | {run.seconds * 1e3:.1f} | {formula * 1e3:.1f} "
            f"| {one.seconds / run.seconds:.2f} | {peaks} | {run.peaks[-1] / one.peaks[0]:.0%} |"
        )


if __name__ == "__main__":
    main()

"""Times Matrix Market reading against scipy.io.mmread and tocsr, and measures peak memory.

    python bench/read_speed.py build/bin/read_matrix [--entries 50000000]

Each reading is a fresh process on a file in the page cache. The best of three is reported.
"""

import argparse
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SCIPY = """
import sys, time, scipy.io
start = time.perf_counter()
V = scipy.io.mmread(sys.argv[1]).tocsr()
print(time.perf_counter() - start, V.data.nbytes + V.indices.nbytes + V.indptr.nbytes, V.data.sum())
"""
FILES = [("counts", "rows"), ("counts", "columns"), ("reals", "rows"), ("counts", "nothing")]


class Reading(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_ratio: float
    total: float


def write_file(path: Path, entries: int, values: str, sorted_by: str) -> None:
    import numpy as np
    import scipy.io
    import scipy.sparse

    random = np.random.default_rng(0)
    per_row, gap = 250, 400
    rows = entries // per_row
    row = np.repeat(np.arange(rows, dtype=np.int32), per_row)
    col = np.tile(np.arange(per_row, dtype=np.int32) * gap, rows)
    col += random.integers(gap, size=col.size, dtype=np.int32)
    data = random.geometric(0.5, col.size) if values == "counts" else random.random(col.size)
    if sorted_by == "nothing":
        order = random.permutation(col.size)
        row, col, data = row[order], col[order], data[order]
    V = scipy.sparse.coo_array((data, (row, col)), shape=(rows, per_row * gap))
    scipy.io.mmwrite(path, V.tocsc() if sorted_by == "columns" else V)


def measure(command: list[str]) -> Reading:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        _, status, usage = os.wait4(process.pid, 0)
        output, _ = process.communicate()
    if status != 0:
        sys.exit(f"{command[0]} failed")
    seconds, matrix_bytes, total = map(float, output.split())
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Reading(seconds, cpu_seconds, usage.ru_maxrss * 1024 / matrix_bytes, total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", help="the read_matrix program of a release build with tests")
    parser.add_argument("--entries", type=int, default=50_000_000)
    arguments = parser.parse_args()
    readers = {
        "SciPy": [sys.executable, "-c", SCIPY],
        "cunmf f32": [arguments.reader, "f32"],
        "cunmf f64": [arguments.reader, "f64"],
    }
    print("| Values | Sorted by | Reader | Seconds | Process CPU s | Speed-up | Peak / matrix |")
    print("|---|---|---|---|---|---|---|")
    for values, sorted_by in FILES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "V.mtx")
            # A child's peak memory starts at its parent's, so this process has to stay small.
            with multiprocessing.Pool(1) as pool:
                pool.apply(write_file, (path, arguments.entries, values, sorted_by))
            best = {
                name: min(measure([*command, str(path)]) for _ in range(3))
                for name, command in readers.items()
            }
        for name, reading in best.items():
            if not math.isclose(reading.total, best["SciPy"].total, rel_tol=1e-7):
                sys.exit(f"{name} read other values than SciPy")
            print(
                f"| {values} | {sorted_by} | {name} | {reading.seconds:.2f} "
                f"| {reading.cpu_seconds:.2f} | {best['SciPy'].seconds / reading.seconds:.2f} "
                f"| {reading.peak_ratio:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""Times the readers against SciPy, pandas and anndata, and measures peak memory.

    python bench/read_speed.py build/bin/read_matrix [--entries 50000000] [--only mtx|csv|h5ad]

Each reading is a fresh process on a file in the page cache. The best of three is reported.
With OMP_NUM_THREADS=1, cunmf reads on one thread.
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

PEER = """
import sys, time, {module}
start = time.perf_counter()
V = {reading}
seconds = time.perf_counter() - start
arrays = [V.data, V.indices, V.indptr] if hasattr(V, "indptr") else [V]
print(seconds, sum(array.nbytes for array in arrays), arrays[0].sum(dtype=float))
"""
PEERS = {
    "mtx": ("scipy.io", "scipy.io.mmread(sys.argv[1]).tocsr()"),
    "csv": ("pandas", "pandas.read_csv(sys.argv[1], index_col=0).to_numpy()"),
    "h5ad": ("anndata", "anndata.read_h5ad(sys.argv[1]).X.tocsr()"),
}
# A table's layout is its number of columns; any other file's is what its entries are sorted by.
FILES = [
    ("mtx", "counts", "rows"),
    ("mtx", "counts", "columns"),
    ("mtx", "reals", "rows"),
    ("mtx", "counts", "nothing"),
    ("csv", "counts", "8"),
    ("csv", "counts", "500"),
    ("csv", "reals", "500"),
    ("csv", "counts", "20000"),
    ("h5ad", "counts", "rows"),
    ("h5ad", "counts", "columns"),
]


class Reading(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_ratio: float
    total: float


def write_file(path: Path, entries: int, values: str, layout: str) -> None:
    import anndata
    import numpy as np
    import pandas as pd
    import scipy.io
    import scipy.sparse

    random = np.random.default_rng(0)
    per_row, gap = int(layout) if path.suffix == ".csv" else 250, 400
    rows = entries // per_row
    shape = rows, per_row
    data = random.geometric(0.5, shape) if values == "counts" else random.random(shape)
    if path.suffix == ".csv":
        pd.DataFrame(data).add_prefix("c").add_prefix("r", axis=0).to_csv(path)
        return
    row = np.repeat(np.arange(rows, dtype=np.int32), per_row)
    col = np.tile(np.arange(per_row, dtype=np.int32) * gap, rows)
    col += random.integers(gap, size=col.size, dtype=np.int32)
    data = data.ravel()
    if layout == "nothing":
        order = random.permutation(col.size)
        row, col, data = row[order], col[order], data[order]
    V = scipy.sparse.coo_array((data, (row, col)), shape=(rows, per_row * gap))
    if path.suffix == ".mtx":
        scipy.io.mmwrite(path, V.tocsc() if layout == "columns" else V)
        return
    anndata.settings.allow_write_nullable_strings = True
    X = V.astype(np.float32).asformat("csc" if layout == "columns" else "csr")
    anndata.AnnData(X).write_h5ad(path)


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
    parser.add_argument("--only", choices=PEERS)
    arguments = parser.parse_args()
    print(
        "| File | Values | Layout | Reader | Seconds | Process CPU s | Speed-up | Peak / matrix |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for kind, values, layout in FILES:
        if arguments.only not in (None, kind):
            continue
        peer, call = PEERS[kind]
        readers = {
            peer: [sys.executable, "-c", PEER.format(module=peer, reading=call)],
            "cunmf f32": [arguments.reader, "f32"],
            "cunmf f64": [arguments.reader, "f64"],
        }
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"V.{kind}")
            # A child's peak memory starts at its parent's, so this process has to stay small.
            with multiprocessing.Pool(1) as pool:
                pool.apply(write_file, (path, arguments.entries, values, layout))
            best = {
                name: min(measure([*command, str(path)]) for _ in range(3))
                for name, command in readers.items()
            }
        for name, reading in best.items():
            if not math.isclose(reading.total, best[peer].total, rel_tol=1e-7):
                sys.exit(f"{name} read other values than {peer}")
            print(
                f"| {kind} | {values} | {layout} | {name} | {reading.seconds:.2f} "
                f"| {reading.cpu_seconds:.2f} | {best[peer].seconds / reading.seconds:.2f} "
                f"| {reading.peak_ratio:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

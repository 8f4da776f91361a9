"""Runs cNMF from counts to gene scores, for bench/gene_programs.py."""

import argparse
import contextlib
import io
import json
import time
from pathlib import Path

import matplotlib

matplotlib.use("Agg")
from cnmf import cNMF


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", help="an .h5ad file")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ranks", type=int, nargs="+", required=True)
    parser.add_argument("--restarts", type=int, required=True)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    began, began_cpu = time.perf_counter(), time.process_time()
    run = cNMF(output_dir=str(arguments.folder.parent), name=arguments.folder.name)
    with contextlib.redirect_stdout(io.StringIO()):
        run.prepare(
            arguments.counts, arguments.ranks, n_iter=arguments.restarts, seed=arguments.seed
        )
        run.factorize()
        run.combine()
        for k in arguments.ranks:
            run.consensus(k, show_clustering=False)
    times = {"wall": time.perf_counter() - began, "cpu": time.process_time() - began_cpu}
    (arguments.folder / "seconds.json").write_text(json.dumps(times))


if __name__ == "__main__":
    main()

"""Gene programs beside cNMF, on a generated atlas, and the growth of clustering.

agreement and speed need --cnmf-python, an interpreter that has cNMF. Its runs are kept in --folder.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from common import describe_machine, load, timed
from scipy.optimize import linear_sum_assignment

import cunmf

RANKS = range(6, 11)
anndata.settings.allow_write_nullable_strings = True


def pbmc_file(folder: Path) -> Path:
    path = folder / "pbmc.h5ad"
    if not path.exists():
        adata = anndata.AnnData(load("pbmc"))
        adata.var_names = Path(os.environ["CUNMF_DATA"], "pbmc/genes.txt").read_text().split()
        adata.var_names_make_unique()
        adata.write_h5ad(path)
    return path


def run_cnmf(arguments: argparse.Namespace, name: str, *flags: object) -> Path:
    run = arguments.folder / name
    if not (run / "seconds.json").exists():
        script = Path(__file__).with_name("run_cnmf.py")
        line = [arguments.cnmf_python, script, pbmc_file(arguments.folder), run, *flags]
        subprocess.run(list(map(str, line)), check=True)
    return run


def run_ours(*words: object) -> tuple[float, int]:
    """The command's seconds and peak bytes."""
    began = time.perf_counter()
    process = subprocess.Popen([os.environ["CUNMF_BIN"], "programs", *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit("cunmf programs failed")
    return time.perf_counter() - began, usage.ru_maxrss * 1024


def tables(run: Path, k: int) -> tuple[Any, Any]:
    def read(name: str) -> Any:
        return pd.read_csv(run / f"{run.name}.{name}.txt", sep="\t", index_col=0).to_numpy()

    usages = read(f"usages.k_{k}.dt_0_5.consensus")
    return read(f"gene_spectra_score.k_{k}.dt_0_5"), (usages / usages.sum(axis=1)[:, None]).T


def correlations(first: Path, second: Path, k: int) -> str:
    """The least over the programs, paired by their gene scores: of those, and of the usages."""
    pairs = zip(tables(first, k), tables(second, k), strict=True)
    scores, usages = (np.corrcoef(a, b)[:k, k:] for a, b in pairs)
    paired = linear_sum_assignment(-scores)
    return f"{scores[paired].min():.4f} {usages[paired].min():.4f}"


def agreement(arguments: argparse.Namespace) -> None:
    peers = [
        run_cnmf(arguments, f"seed{seed}", "--ranks", *RANKS, "--restarts", 100, "--seed", seed)
        for seed in (1, 2)
    ]
    ours = arguments.folder / "ours"
    run_ours(pbmc_file(arguments.folder), "-k", "6..10", "--no-checkpoint", "-q", "-o", ours)
    own, theirs = (
        set((run / f"{run.name}.overdispersed_genes.txt").read_text().split())
        for run in (ours, peers[0])
    )
    print(f"{len(own & theirs)} of cNMF's {len(theirs)} genes")
    print("least correlation of gene scores, and of usages")
    print(f"{'k':>3} {'cNMF, two seeds':>16} {'cunmf, seed 1':>16} {'cunmf, seed 2':>16}")
    for k in RANKS:
        pairs = [peers, *((ours, peer) for peer in peers)]
        print(f"{k:>3}", *(f"{correlations(a, b, k):>16}" for a, b in pairs))


def speed(arguments: argparse.Namespace) -> None:
    """On one thread each, since cNMF uses more cores only as more processes."""
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for k, restarts in (8, 40), (10, 100):
        flags = "--restarts", restarts
        peer = run_cnmf(arguments, f"k{k}x{restarts}", "--ranks", k, *flags)
        theirs = json.loads((peer / "seconds.json").read_text())["wall"]
        out = arguments.folder / "timed"
        line = pbmc_file(arguments.folder), "-k", k, *flags, "--no-checkpoint", "-q", "-o", out
        seconds = min(run_ours(*line)[0] for _ in range(3))
        print(
            f"k = {k}, {restarts} restarts: {seconds:.2f} s, "
            f"cNMF {theirs:.1f} s, {theirs / seconds:.0f}x"
        )


def write_atlas(path: Path, cells: int, genes: int = 20_000, k: int = 10) -> None:
    """Each cell draws 600 counts from two programs, each of which raises 200 genes fivefold."""
    random = np.random.default_rng(0)
    spectra = np.tile(random.lognormal(0, 1.5, genes), (k, 1))
    for spectrum in spectra:
        spectrum[random.choice(genes, 200, replace=False)] *= 5
    draws = np.stack([random.choice(genes, 1 << 20, p=row / row.sum()) for row in spectra])
    frames = {"obs": pd.DataFrame(index=[f"c{i}" for i in range(cells)])}
    frames["var"] = pd.DataFrame(index=[f"g{j}" for j in range(genes)])
    anndata.AnnData(**frames).write_h5ad(path)
    with h5py.File(path, "a") as file:
        X = file.create_group("X")
        X.attrs.update({"encoding-type": "csr_matrix", "shape": (cells, genes)})
        X.attrs["encoding-version"] = "0.1.0"
        data, indices = (
            X.create_dataset(name, (0,), kind, maxshape=(None,), chunks=(1 << 18,))
            for name, kind in (("data", "f4"), ("indices", "i4"))
        )
        lengths = []
        for first in range(0, cells, 10_000):
            shape = min(10_000, cells - first), 600
            pair = random.integers(k, size=(2, shape[0], 1))
            programs = np.where(random.random(shape) < 0.75, *pair)
            drawn = np.sort(draws[programs, random.integers(1 << 20, size=shape)], axis=1)
            is_new = np.diff(drawn, axis=1, prepend=-1) > 0
            lengths.append(is_new.sum(axis=1))
            counts = np.diff(np.flatnonzero(is_new), append=drawn.size)
            for dataset, values in (data, counts), (indices, drawn[is_new]):
                dataset.resize(len(dataset) + len(values), axis=0)
                dataset[-len(values) :] = values.astype(dataset.dtype)
        X["indptr"] = np.concatenate([[0], *lengths]).cumsum()


def atlas(arguments: argparse.Namespace) -> None:
    path = arguments.folder / f"atlas{arguments.cells}.h5ad"
    if not path.exists():
        write_atlas(path, arguments.cells)
    with h5py.File(path) as file:
        size = sum(array.nbytes for array in file["X"].values())
    out = arguments.folder / "atlas"
    seconds, peak = run_ours(path, "-k", 10, "--restarts", 10, "--no-checkpoint", "-o", out)
    print(f"{seconds:.0f} s; peak {peak / 1e9:.2f} GB for {size / 1e9:.2f} GB: {peak / size:.2f}x")


def clustering(_: argparse.Namespace) -> None:
    """The distances, clusters, medians and silhouette of a generated pool."""
    random = np.random.default_rng(0)
    for k, columns, few in (10, 2_000, 100), (20, 16_000, 20), (20, 16_000, 50), (50, 2_000, 40):
        centres = random.exponential(size=(k, columns)) ** 3
        times = []
        for restarts in few, 10 * few:
            rows = np.tile(centres, (restarts, 1))
            rows *= random.uniform(0.8, 1.2, rows.shape)
            pool = cunmf.ComponentPool(
                n_components=k,
                components=rows / np.linalg.norm(rows, axis=1)[:, None],
                distances=np.empty(0),
                losses=random.random(restarts),
                X=centres,
                row_labels=None,
                column_labels=None,
                parameters={"random_state": 0},
                like=np.empty(0),
            )
            times.append(timed(pool.consensus)[0])
        print(
            f"k = {k}, {columns} columns: {few} restarts {times[0]:.2f} s, "
            f"{10 * few} {times[1]:.2f} s, {times[1] / times[0]:.1f}x"
        )


def main() -> None:
    parts = {part.__name__: part for part in (agreement, speed, atlas, clustering)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--folder", type=Path, default=Path("build/programs"))
    parser.add_argument("--cnmf-python", default=sys.executable)
    parser.add_argument("--cells", type=int, default=500_000)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(describe_machine(), flush=True)
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()

"""cunmf's default CPU fit beside the other NMF packages' defaults.

Each library runs to its own stop. Starts and conversions count.
"""

import argparse
import importlib
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from common import available, default_fit, describe_machine, load, relative_error, timed

import cunmf

THREADS = cunmf.system_info().threads
# A peer that needs a dense copy is not run on more entries than this.
MOST_DENSE = 50_000_000
# The seconds, W and H.
Fit = tuple[float, Any, Any]

RCPPML = """
folder <- commandArgs(TRUE)[1]; k <- as.integer(commandArgs(TRUE)[2])
suppressMessages(library(Matrix))
V <- as(readMM(file.path(folder, "V.mtx")), "CsparseMatrix")
if (commandArgs(TRUE)[3] == "dense") V <- as.matrix(V)
RcppML::setRcppMLthreads(as.integer(commandArgs(TRUE)[4]))
seconds <- system.time(model <- RcppML::nmf(V, k, seed = 1, verbose = FALSE))[["elapsed"]]
writeBin(c(seconds, model$w, model$d * model$h), file.path(folder, "fit"))
"""


def rcppml(X: Any, k: int) -> Fit:
    kind = "sparse" if scipy.sparse.issparse(X) else "dense"
    with tempfile.TemporaryDirectory() as folder:
        scipy.io.mmwrite(Path(folder, "V.mtx"), scipy.sparse.coo_array(X))
        Path(folder, "fit.R").write_text(RCPPML)
        script = [Path(folder, "fit.R"), folder, str(k), kind, str(THREADS)]
        subprocess.run(["Rscript", *script], check=True)
        seconds, W, H = np.split(np.fromfile(Path(folder, "fit")), [1, 1 + X.shape[0] * k])
    return seconds[0], W.reshape(k, -1).T, H.reshape(-1, k).T


def planc(algorithm: str) -> Callable[[Any, int], Fit]:
    def fit(X: Any, k: int) -> Fit:
        module = importlib.import_module("pyplanc")
        to_columns = scipy.sparse.csc_matrix if scipy.sparse.issparse(X) else np.asfortranarray
        seconds, found = timed(
            lambda: module.nmf(to_columns(X, dtype=np.float64), k, algo=algorithm, ncores=THREADS)
        )
        return seconds, found.W, found.H.T

    return fit


def dense_copy(X: Any) -> Any:
    if X.shape[0] * X.shape[1] > MOST_DENSE:
        raise MemoryError("it needs a dense copy")
    return X.toarray() if scipy.sparse.issparse(X) else X


def nmf_torch(X: Any, k: int) -> Fit:
    run_nmf = importlib.import_module("nmf").run_nmf
    seconds, (W, H, _) = timed(lambda: run_nmf(dense_copy(X), k, n_jobs=THREADS))
    return seconds, W, H


def torchnmf(X: Any, k: int) -> Fit:
    torch, model_type = (
        importlib.import_module("torch"),
        importlib.import_module("torchnmf.nmf").NMF,
    )

    def fit() -> Any:
        V = torch.from_numpy(dense_copy(X))
        model = model_type(V.shape, rank=k)
        model.fit(V, beta=2)
        return model

    seconds, model = timed(fit)
    return seconds, model.H.detach().numpy(), model.W.detach().numpy().T


PEERS = {
    "RcppML": rcppml,
    "pyplanc-bpp": planc("anlsbpp"),
    "pyplanc-hals": planc("hals"),
    "nmf-torch": nmf_torch,
    "torchnmf": torchnmf,
}
CASES = (("20news", 10), ("20news", 32), ("kos", 15), ("orl", 25), ("jasper", 4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", help=f"any of {', '.join(PEERS)}; by default all")
    peers = parser.parse_args().peers or list(PEERS)
    if unknown := set(peers).difference(PEERS):
        parser.error(f"unknown peer: {', '.join(unknown)}")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    lines = [describe_machine()]
    for name, k in CASES if available("20news") else (("generated", 20), ("spectrogram", 20)):
        X = load(name, tfidf=name in ("20news", "kos", "generated"))
        lines.append(f"\n{name}, k = {k}")
        for peer in peers:
            try:
                seconds, W, H = PEERS[peer](X, k)
            except (AttributeError, ImportError, MemoryError, RuntimeError, TypeError) as error:
                lines.append(f"  {peer:14} did not run: {str(error)[:200]}")
                continue
            goal = relative_error(X, W, H)
            ours, error = default_fit(X, k)
            times = f"{seconds:8.3f} s {ours:7.3f} s {seconds / ours:7.1f}x"
            lines.append(f"  {peer:14}{times}  error {error:.5f} against {goal:.5f}")
    print(*lines, sep="\n")  # at the end, since the peers print much of their own


if __name__ == "__main__":
    main()

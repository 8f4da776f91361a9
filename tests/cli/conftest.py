"""End-to-end tests of the command that CUNMF_BIN names."""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


class Command:
    def __init__(self, path):
        self.path = path

    def line(self, text, *paths):
        """Each {} among the words stands for the next path."""
        rest = iter(paths)
        return [self.path, *(str(next(rest)) if word == "{}" else word for word in text.split())]

    def __call__(self, text, *paths, status=0, **options):
        done = subprocess.run(
            self.line(text, *paths), capture_output=True, text=True, check=False, **options
        )
        assert done.returncode == status, done.stderr
        return done

    def load(self, folder):
        folder = Path(folder)
        labels = folder / "labels.json"
        return SimpleNamespace(
            W=np.load(folder / "W.npy"),
            H=np.load(folder / "H.npy"),
            fit=json.loads((folder / "fit.json").read_text()),
            labels=json.loads(labels.read_text()) if labels.exists() else None,
        )

    def matrix(self, path, shape, flags=""):
        """The matrix as the solver gets it: from W = I, the first numerator WᵀV is V itself."""
        rows, columns = shape
        np.save("eye.npy", np.eye(rows))
        np.save("ones.npy", np.ones((rows, columns)))
        start = "--init-w eye.npy --init-h ones.npy --max-iter 1 --trace seen.json"
        self(f"fit {{}} -k {rows} {start} -o seen {flags}", path)
        return np.array(json.loads(Path("seen.json").read_text())["steps"][0]["numerator"])


@pytest.fixture
def cunmf(tmp_path, monkeypatch):
    """Runs the command in an empty folder."""
    if "CUNMF_BIN" not in os.environ:
        pytest.skip("CUNMF_BIN does not name the cunmf command")
    command = Command(str(Path(os.environ["CUNMF_BIN"]).resolve()))
    monkeypatch.chdir(tmp_path)
    return command


DATA = Path(os.environ["CUNMF_DATA"]).resolve() if os.environ.get("CUNMF_DATA") else None


@pytest.fixture
def data():
    if DATA is None or not DATA.is_dir():
        pytest.skip("CUNMF_DATA does not name the folder of real matrices")
    return DATA


@pytest.fixture
def counts(cunmf):
    """30 documents on three topics of four terms each, saved as counts.npy and counts.csv."""
    topics = np.kron(np.eye(3), [9, 7, 5, 3])
    mixes = np.tile(np.diag([9, 6, 3]), (10, 1))
    V = np.random.default_rng(0).poisson(mixes @ topics)
    np.save("counts.npy", V)
    lines = ["doc," + ",".join("abcdefghijkl")]
    lines += [f"d{row}," + ",".join(map(str, V[row])) for row in range(len(V))]
    Path("counts.csv").write_text("\n".join(lines))
    return V

"""Fits across real MPI ranks. on_ranks.py holds what they run."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import HERE, C, run_script

import cunmf

MPIRUN = (
    "mpirun --timeout 120 --allow-run-as-root --oversubscribe --host localhost:8 "
    "--mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 1"
)


@pytest.fixture
def on_ranks(tmp_path, monkeypatch):
    if shutil.which("mpirun") is None or importlib.util.find_spec("mpi4py") is None:
        pytest.skip("there is no mpirun, or no mpi4py")
    monkeypatch.setenv("PYTHONPATH", f"{Path(cunmf.__file__).parents[1].absolute()}:{HERE}")
    monkeypatch.chdir(tmp_path)

    def launch(count, *names):
        program = [sys.executable, "-m", "mpi4py", HERE / "on_ranks.py", *names]
        done = subprocess.run(
            [*MPIRUN.split(), "-n", str(count), *program],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert Path("finished").read_text() == str(count)

    return launch


@pytest.mark.parametrize("count", [1, 5])
def test_ranks_give_the_factors_of_one_process(on_ranks, count):
    on_ranks(count, "fits", "given_factors", "drawn_seeds")


def test_three_ranks_share_surveys_and_end_together_when_one_fails(on_ranks):
    on_ranks(3, "failures", "fits", "given_factors", "surveys")


def test_a_model_of_two_ranks_is_cloned_and_loads_without_mpi(on_ranks):
    on_ranks(2, "fits", "copies")
    run_script("""
        import pickle, sys
        sys.modules["mpi4py"] = None  # importing it now fails
        from helpers import C, error
        model, pool = pickle.load(open("stored.pickle", "rb"))
        assert model.communicator is None and pool.communicator is None
        assert error(C, model.transform(C), model.components_) < 1.01 * model.relative_error_
        assert pool.consensus().W.shape == (11, 2)
    """)


def test_what_is_no_communicator_is_refused():
    with pytest.raises(cunmf.InvalidOption, match="mpi4py intracommunicator"):
        cunmf.NMF(3, communicator="world").fit(C)

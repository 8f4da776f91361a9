"""Real MPI ranks on this machine, over shared memory, against one process."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import termios
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

LAUNCH = (
    "mpirun --allow-run-as-root --oversubscribe --quiet --host localhost:8 --mca pml ob1 "
    "--mca btl self,vader --mca mpi_yield_when_idle 1 --mca odls_base_sigkill_timeout 0"
)
EXACT = "-k 4 --precision f64 --max-iter 20 --tol 0 --device cpu"


class Launcher:
    def __init__(self, cunmf):
        self.cunmf = cunmf

    def line(self, *groups):
        """Each group is mpirun's flags for some ranks, and their command."""
        words = LAUNCH.split()
        for flags, text in groups:
            words += [*flags.split(), *self.cunmf.line(text), ":"]
        return words[:-1]

    def run(self, *groups, status=0):
        done = subprocess.run(
            self.line(*groups), capture_output=True, text=True, check=False, timeout=120
        )
        assert done.returncode == status, done.stderr
        return done

    def __call__(self, ranks, text, status=0):
        return self.run((f"-n {ranks}", text), status=status)

    def expect_same(self, ranks, text):
        alone = self.cunmf(f"{text} -o alone")
        shared = self(ranks, f"{text} -o shared")
        one, many = self.cunmf.load("alone"), self.cunmf.load("shared")
        for wanted, found in [(one.W, many.W), (one.H, many.H)]:
            assert found.shape == wanted.shape
            difference = np.abs(found - wanted).max() / wanted.max()
            print("difference", difference)
            assert difference < 1e-9
        assert many.fit["loss"] == pytest.approx(one.fit["loss"], rel=1e-9)
        assert many.fit["processes"] == ranks
        assert many.labels == one.labels
        assert sorted(os.listdir("shared")) == sorted(os.listdir("alone"))
        for lengths in Path("alone").glob("document_lengths.npy"):
            assert np.array_equal(np.load(lengths), np.load(f"shared/{lengths.name}"))
        # A run that has lasted a second, as on a busy machine, also tells of its finished fits.
        told = [
            re.sub(r".*(finished fits|, restart ).*\n", "", run.stderr) for run in (shared, alone)
        ]
        assert told[0] == told[1]
        assert shared.stdout.count("\n") == alone.stdout.count("\n")
        assert shared.stdout.split(", k =")[0] == alone.stdout.split(", k =")[0].replace(
            "alone", "shared"
        )


@pytest.fixture
def mpirun(cunmf, monkeypatch):
    if shutil.which("mpirun") is None:
        pytest.skip("there is no mpirun")
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # Open MPI does not free all it takes
    return Launcher(cunmf)


@pytest.fixture
def matrices(cunmf):
    """One matrix in each format. In skewed.mtx one row holds over two fifths of the entries, so
    one of five ranks gets no rows; in short.npy there are only four rows."""
    random = np.random.default_rng(0)
    V = random.poisson(random.gamma(0.5, size=(61, 5)) @ random.gamma(0.5, size=(5, 47)))
    np.save("V.npy", V)
    np.save("fortran.npy", np.asfortranarray(V))
    np.save("short.npy", V[:4] + 1)
    np.save("W0.npy", random.random((61, 4)))
    np.save("H0.npy", random.random((4, 47)))
    np.savetxt("V.csv", V, fmt="%d", delimiter=",")
    Path("rows.txt").write_text("".join(f"r{row}\n" for row in range(61)))
    Path("columns.txt").write_text("".join(f"c{column}\n" for column in range(47)))
    S = scipy.sparse.coo_array(V)
    scipy.io.mmwrite("V.mtx", S)
    scipy.sparse.save_npz("V.npz", S.tocsr())
    body = Path("V.mtx").read_text().splitlines(keepends=True)[-S.nnz :]
    Path("docword.V.txt").write_text(f"61\n47\n{S.nnz}\n" + "".join(body))
    shutil.copy("columns.txt", "vocab.V.txt")
    os.mkdir("cells")
    for name, source in [("matrix.mtx", "V.mtx"), ("genes.tsv", "rows.txt")]:
        shutil.copy(source, f"cells/{name}")
    shutil.copy("columns.txt", "cells/barcodes.tsv")
    skewed = np.zeros((9, 200))
    skewed[:, :20] = random.random((9, 20))
    skewed[4] = random.random(200)
    scipy.io.mmwrite("skewed.mtx", scipy.sparse.coo_array(skewed))


@pytest.mark.usefixtures("matrices")
@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (1, "V.mtx"),
        (2, "V.mtx --solver mu --tfidf --row-labels rows.txt"),
        (3, "V.mtx --solver cd --tfidf --documents columns"),
        (5, "skewed.mtx"),
        (5, "skewed.mtx --loss kl --solver mu --init random --tfidf --documents columns"),
        (5, "short.npy --loss is --init random"),
        (3, "docword.V.txt --loss kl"),
        (2, "cells --loss 1.5 --alpha-h 0.01"),
        (3, "fortran.npy --solver cd --init-w W0.npy --init-h H0.npy"),
        (2, "V.csv --restarts 3"),
        (3, "V.npz --restarts 4 --consensus --outlier-threshold 2"),
        (2, "V.npy --restarts 4 --consensus --outlier-threshold 2 --documents columns --tfidf"),
    ],
)
def test_ranks_give_the_factors_of_one_process(mpirun, ranks, flags):
    mpirun.expect_same(ranks, f"fit {flags} {EXACT}")


@pytest.mark.usefixtures("matrices")
@pytest.mark.parametrize(
    ("documents", "flag", "terms"),
    [("rows", "--column-labels", "columns.txt"), ("columns", "--row-labels", "rows.txt")],
)
def test_ranks_transform_as_one_process_does(cunmf, mpirun, documents, flag, terms):
    cunmf(f"fit V.mtx {EXACT} --tfidf --documents {documents} {flag} {terms} -o model")
    names = Path(terms).read_text().split()
    Path("other.txt").write_text("\n".join(["unseen", *names[:0:-1]]))
    mpirun.expect_same(3, f"transform model V.mtx {flag} other.txt --absent-as-zero")
    mpirun.expect_same(2, f"transform model V.mtx {flag} other.txt --shared-only")


@pytest.mark.usefixtures("counts")
def test_ranks_share_a_survey(cunmf, mpirun):
    survey = "rank counts.npy -k 2..5"
    assert mpirun(3, survey).stdout == cunmf(survey).stdout


@pytest.mark.usefixtures("counts")
def test_a_fault_on_all_ranks_is_told_once(cunmf, mpirun):
    Path("file").touch()
    for flags, status in [("-k 0 -o out", 2), ("-k 2 -o file/out", 3)]:
        text = f"fit counts.npy {flags}"
        told = mpirun(3, text, status=status).stderr.removeprefix("cunmf: ")
        assert told == cunmf(text, status=status).stderr.removeprefix("cunmf: ")


def test_bad_input_on_one_rank_ends_all(mpirun, counts):
    os.mkdir("node")
    counts[20, 3] = -1
    np.save("node/counts.npy", counts)
    text = "fit counts.npy -k 2 -o out"
    done = mpirun.run(("-n 2", text), (f"-n 1 -wdir {Path('node').resolve()}", text), status=1)
    assert done.stderr.startswith("cunmf: process 2: counts.npy, row 21, column 4")
    assert done.stderr.count("\n") == 1
    assert not Path("out").exists()


@pytest.mark.usefixtures("counts")
def test_separate_jobs_are_not_merged(mpirun, monkeypatch):
    jobs = [("-n 1", f"fit counts.npy -k 2 -o {folder}") for folder in "ab"]
    assert "CUNMF_MPI=0" in mpirun.run(*jobs, status=1).stderr
    monkeypatch.setenv("CUNMF_MPI", "0")
    mpirun.run(*jobs)
    assert [mpirun.cunmf.load(folder).fit["processes"] for folder in "ab"] == [1, 1]


@pytest.mark.usefixtures("counts")
def test_a_launch_without_mpi_support_is_refused(cunmf):
    """The library, copied away from the module that lies beside it."""
    loaded = subprocess.check_output(["ldd", cunmf.path], text=True).split()
    os.mkdir("bare")
    shutil.copy(next(word for word in loaded if "/libcunmf.so" in word), "bare")
    bare = os.environ | {"LD_LIBRARY_PATH": str(Path("bare").resolve())}
    text = "fit counts.npy -k 2 -o out"
    done = cunmf(text, status=2, env=bare | {"OMPI_COMM_WORLD_SIZE": "2"})
    assert "no MPI support" in done.stderr
    assert not Path("out").exists()
    cunmf(text, env=bare)
    assert not any("libmpi" in word for word in loaded)


@pytest.mark.usefixtures("counts")
def test_a_killed_rank_leaves_the_earlier_result(cunmf, mpirun):
    cunmf("fit counts.csv -k 2 -o out")
    earlier = {path: path.read_bytes() for path in Path("out").iterdir()}
    np.save("huge.npy", np.load("counts.npy") * 1e100)  # its note says that the ranks have met
    endless = "fit huge.npy -k 3 --solver mu --tol 0 --max-iter 2000000000 -o out"
    with subprocess.Popen(mpirun.line(("-n 3", endless)), stderr=subprocess.PIPE) as launcher:
        try:
            assert launcher.stderr.readline().startswith(b"note:")
            time.sleep(0.2)
            ranks = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
            os.kill(int(ranks[-1]), signal.SIGKILL)
            assert launcher.wait(60) == 128 + signal.SIGKILL
        finally:
            launcher.terminate()
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == earlier


@pytest.mark.usefixtures("matrices")
@pytest.mark.parametrize("file", ["V.npy", "H0.npy", "columns.txt"])
def test_ranks_that_read_different_values_are_refused(mpirun, file):
    os.mkdir("node")
    for name in ["V.npy", "H0.npy", "columns.txt"]:
        shutil.copy(name, "node")
    if file == "columns.txt":
        Path("node", file).write_text(Path(file).read_text().replace("c46", "other"))
    else:
        np.save(f"node/{file}", np.load(file)[::-1])
    text = "fit V.npy -k 4 --init-h H0.npy --column-labels columns.txt -o out"
    done = mpirun.run(("-n 1", text), (f"-n 1 -wdir {Path('node').resolve()}", text), status=1)
    assert f"differ in what they find in {file}" in done.stderr
    assert not Path("out").exists()


@pytest.mark.usefixtures("counts")
def test_a_command_typed_in_an_srun_shell_runs_alone(cunmf):
    screen, terminal = os.openpty()
    step = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_TASK_PID": str(os.getpid())}
    try:
        cunmf(
            "fit counts.npy -k 2 -o out",
            env=os.environ | step,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0),
        )
    finally:
        os.close(screen)
        os.close(terminal)
    assert cunmf.load("out").fit["processes"] == 1


@pytest.mark.usefixtures("counts", "mpirun")
def test_a_start_that_mpi_aborts_names_the_way_out(cunmf):
    inherited = os.environ | {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_MCA_pml": "absent"}
    text = "fit counts.npy -k 2 -o out"
    assert "CUNMF_MPI=0" in cunmf(text, status=1, env=inherited).stderr
    cunmf(text, env=inherited | {"CUNMF_MPI": "0"})

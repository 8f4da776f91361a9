"""An earlier result outlives whatever goes wrong. tests/io kills a writer at each system call."""

import os
import pty
import resource
import select
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def earlier(cunmf, counts):
    cunmf("fit counts.csv -k 2 -o out")
    Path("out/notes.txt").write_text("mine")
    return snapshot()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_terminal_shows_progress_until_the_fit_is_stopped(cunmf, earlier, sent):
    screen, terminal = pty.openpty()
    endless = cunmf.line("fit counts.csv -k 3 --solver mu --tol 0 --max-iter 20000000 -o out")
    with subprocess.Popen(endless, stderr=terminal) as process:
        try:
            assert select.select([screen], [], [], 60)[0], "no progress bar"
            shown = os.read(screen, 4096).decode()
            process.send_signal(sent)
            assert process.wait(60) == -sent
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)
    assert "loss" in shown
    assert "left" in shown
    assert snapshot() == earlier


@pytest.mark.parametrize("folder", ["out", "fresh"])
def test_a_write_that_runs_out_of_room_changes_nothing(cunmf, earlier, folder):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))  # room for W and H only

    done = cunmf(f"fit counts.csv -k 3 -o {folder}", status=3, preexec_fn=limit_files)
    assert f"cannot write {folder}" in done.stderr
    assert snapshot() == earlier


def test_a_result_never_replaces_its_own_source(cunmf, earlier):
    cunmf("transform out counts.csv -o ./out/", status=2)
    cunmf("fit out/W.npy -k 1 -o out", status=2)
    assert snapshot() == earlier


@pytest.mark.usefixtures("earlier")
def test_a_new_fit_replaces_only_the_result(cunmf):
    cunmf("fit ../counts.npy -k 3 -o .", cwd="out")
    assert sorted(os.listdir("out")) == ["H.npy", "W.npy", "fit.json", "notes.txt"]
    assert cunmf.load("out").W.shape == (30, 3)
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.fixture
def sources(cunmf, counts):
    """A matrix in each form that has several files, with labels, a start and links."""
    Path("terms.txt").write_text("\n".join("abcdefghijkl"))
    Path("docs.txt").write_text("\n".join(f"d{row}" for row in range(30)))
    np.save("W0.npy", np.ones((30, 2)))
    np.save("H0.npy", np.ones((2, 12)))
    os.mkdir("cells")
    scipy.io.mmwrite("cells/matrix.mtx", scipy.sparse.coo_array(counts.T))
    shutil.copy("terms.txt", "cells/genes.tsv")
    shutil.copy("docs.txt", "cells/barcodes.tsv")
    Path("docword.a.txt").write_text("2\n12\n2\n1 1 3\n2 2 4\n")
    shutil.copy("terms.txt", "vocab.a.txt")
    os.symlink("terms.txt", "soft")
    os.link("counts.npy", "hard")


@pytest.mark.usefixtures("sources")
@pytest.mark.parametrize(
    ("flags", "read"),
    [
        (
            "counts.npy --row-labels docs.txt --column-labels terms.txt",
            ["counts.npy", "hard", "docs.txt", "cells/../terms.txt", "soft"],
        ),
        ("counts.csv --init-w W0.npy --init-h H0.npy", ["W0.npy", "H0.npy"]),
        ("cells", ["cells/matrix.mtx", "cells/genes.tsv", "cells/barcodes.tsv"]),
        ("docword.a.txt", ["vocab.a.txt"]),
    ],
)
def test_no_output_replaces_an_input(cunmf, flags, read):
    fit = f"fit {flags} -k 2 --max-iter 2"
    for _ in range(2):
        cunmf(f"{fit} -o out --trace cells/trace.json")
        cunmf("export out -o cells/table.csv")
    os.symlink("out/H.npy", "factor")
    before = snapshot()
    for file in [*read, "out/fit.json", "factor"]:
        assert "another file" in cunmf(f"{fit} -o new --trace {file}", status=2).stderr
        assert "another file" in cunmf(f"export ../out -o ../{file}", status=2, cwd="cells").stderr
    for file in ["new", "new/W.npy"]:
        assert "another file" in cunmf(f"{fit} -o new --trace {file}", status=2).stderr
    assert snapshot() == before


@pytest.fixture(scope="session")
def lacking(tmp_path_factory):
    """The environment of a file system that lacks some calls, and whose locks do nothing."""
    if shutil.which("cc") is None:
        pytest.skip("there is no C compiler")
    library = tmp_path_factory.mktemp("preload") / "limited.so"
    source = Path(__file__).with_name("limited_file_system.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    return lambda calls: os.environ | {"LD_PRELOAD": str(library), "CUNMF_TEST_LACKS": calls}


@pytest.mark.usefixtures("earlier")
def test_a_result_is_replaced_where_there_are_no_links(cunmf, lacking):
    cunmf("fit counts.npy -k 3 -o out", env=lacking("symlink link"))
    assert sorted(os.listdir("out")) == ["H.npy", "W.npy", "fit.json", "notes.txt"]
    assert cunmf.load("out").W.shape == (30, 3)


def test_without_rename_new_places_are_written_and_others_refused_first(cunmf, earlier, lacking):
    store = lacking("rename symlink link")
    for text in ["-o out", "-o new --trace out/notes.txt"]:
        assert "does not rename" in cunmf(f"fit absent -k 3 {text}", status=3, env=store).stderr
    assert "does not rename" in cunmf("export out -o out/notes.txt", status=3, env=store).stderr
    assert snapshot() == earlier
    cunmf("fit counts.npy -k 3 -o new/deep --trace new/trace.json --max-iter 2", env=store)
    cunmf("export new/deep -o new/table.csv", env=store)
    assert sorted(os.listdir("new")) == ["deep", "table.csv", "trace.json"]
    assert cunmf.load("new/deep").W.shape == (30, 3)
    assert Path("new/table.csv").read_text() == cunmf("export new/deep").stdout


@pytest.mark.usefixtures("earlier")
def test_writers_with_one_process_id_and_no_locks_keep_apart(cunmf, lacking):
    tables = ["W", "H", "proportions", "components"]
    lines = [f"export out {table} -o {table}.csv" for table in tables]
    lines += [f"fit counts.csv -k {k} -q --threads 1 -o shared" for k in range(1, 5)]
    for _ in range(4):
        writers = [subprocess.Popen(cunmf.line(text), env=lacking("")) for text in lines]
        assert [writer.wait(60) for writer in writers] == [0] * len(lines)
        shared = cunmf.load("shared")
        assert shared.W.shape[1] == shared.H.shape[0] == shared.fit["k"]
    for table in tables:
        assert Path(f"{table}.csv").read_text() == cunmf(f"export out {table}").stdout
    assert not list(Path().rglob(".cunmf*"))

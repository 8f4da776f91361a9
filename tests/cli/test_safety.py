"""An earlier result outlives whatever goes wrong. tests/io kills a writer at each system call."""

import os
import pty
import resource
import select
import signal
import subprocess
from pathlib import Path

import pytest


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

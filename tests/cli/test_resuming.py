"""Long runs show and keep their finished fits."""

import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

# For runs that are killed long before they could end.
SLOW = "--tol 0 --solver mu --threads 1"


def killed_at(cunmf, line, stream, mark):
    """Runs the command until it prints a line with that mark, and returns the line."""
    with subprocess.Popen(
        cunmf.line(line), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        found = next(text for text in getattr(process, stream) if mark in text)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    return found


def test_a_long_run_keeps_its_fits_unasked(cunmf, counts):
    line = f"fit counts.npy -k 3 --restarts 1000000 --max-iter 2000 {SLOW} -o out"
    assert "of 1000000: loss" in killed_at(cunmf, line, "stderr", "k = 3, restart")
    assert list(Path("out.checkpoint").iterdir())
    assert not Path("out").exists()
    assert "out.checkpoint" in killed_at(cunmf, line, "stderr", "resuming")


@pytest.mark.parametrize("kind", ["--restarts 40", "--consensus --restarts 40"])
def test_a_run_resumes_to_the_same_result_and_tidies_up(cunmf, counts, kind):
    line = f"fit counts.npy -k 4 {kind}"
    cunmf(f"{line} -o whole --checkpoint out.checkpoint")
    records = sorted(Path("out.checkpoint").iterdir())
    assert len(records) == 40
    for record in records[::3]:
        record.unlink()
    records[1].write_bytes(records[1].read_bytes()[:-9] + bytes(8) + b"!")
    assert "resuming" in cunmf(f"{line} -o out").stderr
    whole, resumed = cunmf.load("whole"), cunmf.load("out")
    assert (resumed.W == whole.W).all()
    assert (resumed.H == whole.H).all()
    assert resumed.fit["restart_losses"] == whole.fit["restart_losses"]
    assert not Path("out.checkpoint").exists()


def test_a_survey_prints_each_row_as_it_comes(cunmf, counts):
    line = f"rank counts.npy -k 2,400 --max-iter 3000 {SLOW} --checkpoint kept"
    row = killed_at(cunmf, line, "stdout", "    2 ")
    assert any(path.name.endswith("-k2-rank.fit") for path in Path("kept").iterdir())
    assert killed_at(cunmf, line, "stdout", "    2 ") == row


def test_other_data_does_not_resume(cunmf, counts):
    line = "fit counts.npy -k 3 --restarts 3 --checkpoint kept -o out"
    cunmf(line)
    assert "resuming" in cunmf(line).stderr
    np.save("counts.npy", counts[::-1])
    assert "resuming" not in cunmf(line).stderr


def test_a_short_run_leaves_nothing_behind(cunmf, counts):
    before = set(Path().iterdir())
    cunmf("rank counts.npy -k 2..4")
    cunmf("fit counts.npy -k 3 --restarts 3 --no-checkpoint -o out")
    assert set(Path().iterdir()) == before | {Path("out")}


def test_a_checkpoint_that_cannot_be_written_is_refused_first(cunmf, counts):
    line = "fit counts.npy -k 3 --restarts 3 --checkpoint counts.csv/kept -o out"
    assert "counts.csv" in cunmf(line, status=3).stderr


def test_a_job_is_refused_under_a_memory_limit(cunmf):
    np.save("wide.npy", np.ones((20, 20_000), np.float32))

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    line = "fit wide.npy -k 16 --consensus --restarts 1000 --device cpu -o out"
    message = cunmf(line, status=3, preexec_fn=limit).stderr
    assert "a consensus of 16000 components" in message
    assert "bytes needed" in message

"""The keyword `checkpoint`."""

import shutil

import numpy as np
import pytest
from helpers import HERE, C, assert_close

import cunmf

# Whole numbers by a formula, so that no release of NumPy changes them.
STORED = (np.arange(1, 13)[:, None] * np.arange(2, 10) % 7).astype(float)


def stored_calls(folder, **more):
    usual = {"checkpoint": folder, "device": "cpu", "n_init": 2, "max_iter": 20, "tol": 0} | more
    return (
        cunmf.NMF(2, **usual).fit(STORED).components_,
        cunmf.pool_components(STORED, 2, **usual).components,
        cunmf.select_rank(STORED, [2], **usual).table["held_out"],
    )


def new_fits(capsys):
    return capsys.readouterr().err.count("iterations\n")


@pytest.mark.filterwarnings("ignore::cunmf.RankAtEdgeWarning")
def test_format_1_resumes_whole(tmp_path, capsys):
    folder = shutil.copytree(HERE / "fixtures/checkpoint-1", tmp_path / "kept")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    found = stored_calls(folder, verbose=1)
    assert new_fits(capsys) == 0
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    with np.load(HERE / "fixtures/checkpoint-1.npz") as expected:
        for got, wanted in zip(found, expected.values(), strict=True):
            assert_close(got, wanted, 1e-12)


def test_an_interrupted_call_resumes_to_the_same_result(tmp_path, capsys, monkeypatch):
    def call(**more):
        return cunmf.consensus(C, 3, n_init=6, init="random", **more)

    def interrupt(*_):
        if len(list(tmp_path.iterdir())) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("cunmf._feedback.Listener.fit_finished", interrupt)
        with pytest.raises(KeyboardInterrupt):
            call(checkpoint=tmp_path)
    resumed, whole = call(checkpoint=tmp_path, verbose=1), call(random_state=0)
    assert new_fits(capsys) == 4
    assert (resumed.H == whole.H).all()
    assert (resumed.W == whole.W).all()


def test_a_later_format_is_refused(tmp_path):
    model = cunmf.NMF(3, n_init=2, checkpoint=tmp_path).fit(C)
    for record in tmp_path.iterdir():
        record.write_bytes(record.read_bytes().replace(b"checkpoint 1", b"checkpoint 2"))
    with pytest.raises(cunmf.InvalidInput, match=r"format 2.*upgrade"):
        model.fit(C)


def test_a_record_that_cannot_be_kept_does_not_stop_the_fit(tmp_path):
    model = cunmf.NMF(3, n_init=2, checkpoint=tmp_path)
    expected = model.fit(C).components_
    for record in list(tmp_path.iterdir()):
        record.unlink()
        (record / "in the way").mkdir(parents=True)
    with pytest.warns(RuntimeWarning, match="not being kept"):
        assert (model.fit(C).components_ == expected).all()


def test_bad_folders_are_refused_first(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(cunmf.WriteError):
        cunmf.select_rank(C, [2, 3], checkpoint=tmp_path / "file")
    with pytest.raises(cunmf.InvalidOption, match="checkpoint"):
        cunmf.NMF(3, checkpoint=True).fit(C)


def test_a_job_too_large_for_memory_is_a_memory_error():
    with pytest.raises(cunmf.OutOfMemory, match="bytes needed") as raised:
        cunmf.consensus(np.ones((2, 500_000)), 2, n_init=1_000_000, device="cpu")
    assert isinstance(raised.value, MemoryError)

"""cunmf programs."""

from pathlib import Path

import numpy as np
import pandas as pd

SMALL = "--genes 10 --restarts 5"


def usages(folder, k=3, threshold="0_5"):
    name = f"{folder}/{folder}.usages.k_{k}.dt_{threshold}.consensus.txt"
    return pd.read_csv(name, sep="\t", index_col=0)


def test_it_writes_tables_for_each_rank_and_a_model_for_the_best(cunmf, counts):
    printed = cunmf(f"programs counts.csv -k 2..3 {SMALL} -o run").stdout
    assert "recommended k: 3" in printed
    assert usages("run", 2).shape == (30, 2)
    found = usages("run")
    assert list(found.index[:2]) == ["d0", "d1"]
    assert (
        found.to_numpy().argmax(axis=1) == np.tile(found.to_numpy()[:3].argmax(axis=1), 10)
    ).all()
    assert len(set(found.to_numpy().argmax(axis=1))) == 3
    cunmf("transform run counts.csv -o again")
    np.testing.assert_allclose(cunmf.load("again").W, found, atol=1e-5, equal_nan=False)


def test_choosing_a_rank_and_threshold_repeats_no_fit_and_keeps_the_survey(cunmf, counts):
    cunmf(f"programs counts.csv -k 2..3 {SMALL} -o run")
    kept = [*Path("run/restarts").iterdir(), Path("run/run.k_selection_stats.txt")]
    before = [path.stat().st_mtime_ns for path in kept]
    cunmf(f"programs counts.csv -k 2 {SMALL} --outlier-threshold 2 -o run")
    assert [path.stat().st_mtime_ns for path in kept] == before
    assert len(list(Path("run/restarts").iterdir())) == 10
    assert usages("run", 2, "2_0").shape == cunmf.load("run").W.shape == (30, 2)


def test_cells_may_be_columns(cunmf, counts):
    pd.read_csv("counts.csv", index_col=0).T.to_csv("turned.csv")
    cunmf(f"programs counts.csv -k 3 {SMALL} -o rows")
    cunmf(f"programs turned.csv -k 3 {SMALL} --documents columns -o columns")
    assert usages("columns").equals(usages("rows"))
    cunmf("transform columns turned.csv -o again")
    np.testing.assert_allclose(cunmf.load("again").H.T, usages("rows"), atol=1e-5, equal_nan=False)


def test_logarithms_and_a_bad_threshold_are_refused_before_any_fit(cunmf, counts):
    np.save("logs.npy", np.log1p(counts))
    assert "raw counts" in cunmf("programs logs.npy -k 3 -o run", status=1).stderr
    cunmf("programs counts.csv -k 3 --outlier-threshold 0 -o run", status=2)
    assert not Path("run").exists()

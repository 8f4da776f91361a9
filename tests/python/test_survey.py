"""Consensus and the choice of k, as Python presents them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import C, assert_close, error

import cunmf

RANDOM = np.random.default_rng(0)
W, H = (RANDOM.exponential(size=s) * (RANDOM.random(s) < 0.5) for s in ((120, 4), (4, 80)))
NOISY = np.abs(W @ H + 0.05 * RANDOM.standard_normal((120, 80)))
COUNTS = scipy.sparse.csr_array(RANDOM.poisson(W @ H))


def best_cosines(found, wanted):
    found, wanted = (rows / np.linalg.norm(rows, axis=1)[:, None] for rows in (found, wanted))
    return (wanted @ found.T).max(axis=1)


@pytest.fixture(scope="module")
def agreed():
    return cunmf.consensus(NOISY[:, :50], 4, n_init=10, random_state=1)


def test_consensus_finds_the_planted_components_from_any_seed(agreed):
    assert best_cosines(agreed.H, H[:, :50]).min() > 0.99
    other = cunmf.consensus(NOISY[:, :50], 4, n_init=10, random_state=2)
    assert not np.array_equal(other.pool.components, agreed.pool.components)
    assert best_cosines(other.H, agreed.H).min() > 0.99
    assert agreed.stability.min() > 0.9
    assert agreed.report["relative_error"] == pytest.approx(
        error(NOISY[:, :50], agreed.W, agreed.H)
    )
    assert agreed.pool.components.shape == (40, 50)
    assert agreed.pool.distances.shape == agreed.clusters.shape == (40,)


def test_another_threshold_needs_no_restarts(agreed, monkeypatch):
    monkeypatch.delattr(cunmf._core, "pool_components")
    threshold = np.quantile(agreed.pool.distances, 0.95)
    for result in (agreed, pickle.loads(pickle.dumps(agreed))):
        stricter = result.with_threshold(threshold)
        assert np.array_equal(stricter.clusters < 0, agreed.pool.distances > threshold)
        assert best_cosines(stricter.H, agreed.H).min() > 0.99


def test_components_are_refitted_on_more_columns(agreed):
    wide = agreed.refit(NOISY)
    assert best_cosines(wide, H).min() > 0.99
    assert_close(wide[:, :50], agreed.H, 0.02)
    with pytest.raises(cunmf.InvalidInput, match="shapes"):
        agreed.refit(NOISY[1:])


def test_labels_travel_with_a_consensus():
    frame = pd.DataFrame(NOISY).add_prefix("gene ").add_prefix("cell ", axis=0)
    result = cunmf.consensus(frame, 4, n_init=2)
    assert result.top_terms(1, by="weight")[0][0][0] == frame.columns[result.H[0].argmax()]
    with pytest.raises(cunmf.InvalidInput, match="rows are not those"):
        result.refit(frame[::-1])


def test_too_strict_a_threshold_does_not_lose_the_restarts():
    with pytest.raises(cunmf.Error, match="threshold") as raised:
        cunmf.consensus(C, 3, n_init=5, outlier_threshold=0, tol=0, max_iter=2)
    assert raised.value.pool.consensus(2).H.shape == (3, 20)


@pytest.mark.parametrize(
    ("X", "asked", "method"),
    [(NOISY, "auto", "blocks"), (COUNTS, "auto", "blocks"), (COUNTS, "thinning", "thinning")],
)
def test_select_rank_finds_the_planted_rank(X, asked, method):
    survey = cunmf.select_rank(X, range(2, 8), method=asked)
    assert survey.by_divergence == (X is COUNTS)
    assert (survey.best, survey.method, survey.at_edge) == (4, method, False)
    assert survey.plateau[0] <= 4 <= survey.plateau[1]
    table = pd.DataFrame(survey.table)
    assert list(table["k"]) == [2, 3, 4, 5, 6, 7]
    assert (table["svd_error"] <= table["training_error"]).all()
    assert "Recommended k: 4" in str(survey)
    assert survey.rule in str(survey)


def test_large_counts_are_not_taken_for_an_exact_fit():
    counts = np.random.default_rng(0).poisson(1e6 * (W * [1, 1, 1, 1e-3]) @ H)
    with pytest.warns(cunmf.RankAtEdgeWarning):
        survey = cunmf.select_rank(counts, [3, 4], n_init=1, beta_loss="kullback-leibler")
    assert survey.table["training_error"][0] < 1e-3
    assert survey.best == 4


def test_a_parameter_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="fixed_components"):
        cunmf.consensus(C, 3, fixed_components=C[:1])


def test_a_best_rank_at_the_edge_is_pointed_out():
    with pytest.warns(cunmf.RankAtEdgeWarning):
        assert cunmf.select_rank(NOISY, [1, 2, 3], n_init=1).at_edge


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cunmf.select_rank(C, 5), "range"),
        (lambda: cunmf.select_rank(C, []), "rank"),
        (lambda: cunmf.select_rank(C, [0, 1]), "ranks"),
        (lambda: cunmf.select_rank(C, [1, 2], method="rows"), "method"),
        (lambda: cunmf.consensus(C, 3, init="custom"), "restarts"),
        (lambda: cunmf.consensus(C, 3, outlier_threshold=-1), "outlier_threshold"),
    ],
)
def test_a_bad_parameter_is_named(call, message):
    with pytest.raises(cunmf.InvalidOption, match=message):
        call()

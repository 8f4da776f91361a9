"""cunmf in scikit-learn's place."""

import inspect
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import HERE, B, C, S, assert_close, assert_same_factors, error, planted
from sklearn import decomposition
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import cunmf

RANDOM = np.random.default_rng(0)
V = 0.1 + RANDOM.random((40, 25))
W0, H0 = 0.1 + RANDOM.random((40, 4)), 0.1 + RANDOM.random((4, 25))
RULES = [("mu", 0), ("mu", 0.5), ("mu", 1), ("mu", 2), ("cd", 2)]
PENALTIES = [{}, {"alpha_W": 2e-3, "alpha_H": 1e-3, "l1_ratio": 0.3}, {"alpha_W": 1e-3}]
FRAME = pd.DataFrame(B, columns=[f"term {j}" for j in range(20)], index=range(100, 130))

# With its default rank, as many as there are columns, a fit has components to spare.
surplus = pytest.mark.filterwarnings(
    "ignore::cunmf.DeadComponentWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)


@surplus
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    results = estimator_checks.check_estimator(cunmf.NMF())
    assert sum(result["status"] == "passed" for result in results) > 40


@surplus
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform_pandas",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_checks_of_names_and_output(check):
    getattr(estimator_checks, check)("NMF", cunmf.NMF())


def test_takes_every_parameter_with_the_same_default_but_three():
    ours, theirs = cunmf.NMF().get_params(), decomposition.NMF().get_params()
    assert {name for name in theirs if ours[name] != theirs[name]} == {"solver", "tol", "max_iter"}
    named = inspect.signature(cunmf.non_negative_factorization).parameters
    keywords = {*named, *cunmf._options.Parameters.__annotations__}
    assert keywords >= set(inspect.signature(decomposition.non_negative_factorization).parameters)
    assert keywords >= set(ours) - {"svd_error", "trace"}


@pytest.mark.parametrize(("rule", "penalty"), list(itertools.product(RULES, PENALTIES)), ids=str)
def test_gives_sklearns_iterates(rule, penalty):
    parameters = {"solver": rule[0], "beta_loss": rule[1], "tol": 0, "max_iter": 200} | penalty
    ours, theirs = (kind(init="custom", **parameters) for kind in (cunmf.NMF, decomposition.NMF))
    W = ours.fit_transform(V, W=W0, H=H0)
    assert_close(W, theirs.fit_transform(V, W=W0.copy(), H=H0.copy()), 1e-8)
    assert_close(ours.components_, theirs.components_, 1e-8)
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_, rel=1e-8)
    assert (ours.n_iter_, ours.n_components_) == (theirs.n_iter_, theirs.n_components_)
    # Under KL, scikit-learn's transform adds the L1 penalty again at every iteration.
    if rule != ("mu", 1) or "l1_ratio" not in penalty:
        assert_close(ours.transform(V[:7]), theirs.transform(V[:7]), 1e-8)
    assert_close(ours.inverse_transform(W), theirs.inverse_transform(W), 1e-8)


@pytest.mark.parametrize(("solver", "beta"), RULES)
def test_holding_h_gives_sklearns_iterates(solver, beta):
    parameters = {"solver": solver, "beta_loss": beta, "tol": 0, "max_iter": 3, "alpha_W": 1e-3}
    ours, theirs = (
        module.non_negative_factorization(V, H=H0, update_H=False, **parameters)
        for module in (cunmf, decomposition)
    )
    assert_same_factors(ours, theirs, 1e-8)


@pytest.mark.parametrize(("solver", "beta"), [("mu", 1), ("mu", 2), ("cd", 2)])
def test_sparse_input_gives_sklearns_iterates(solver, beta):
    X = scipy.sparse.csr_array(V * (V > 0.5))
    parameters = {"solver": solver, "beta_loss": beta, "tol": 0, "max_iter": 50, "init": "custom"}
    ours = cunmf.non_negative_factorization(X, W0, H0, **parameters)
    theirs = decomposition.non_negative_factorization(X, W0.copy(), H0.copy(), **parameters)
    assert_same_factors(ours, theirs, 1e-8)


@pytest.mark.parametrize("loss", ["frobenius", "kullback-leibler"])
def test_defaults_find_an_exact_factorization(loss):
    model = cunmf.NMF(3, beta_loss=loss, svd_error=True)
    W = model.fit_transform(B)
    assert error(B, W, model.components_) < 1e-3
    assert model.relative_error_ == pytest.approx(error(B, W, model.components_), abs=1e-9)
    assert model.svd_relative_error_ <= model.relative_error_
    assert model.loss_history_.shape == (model.n_iter_ + 1,)
    assert_close(model.transform(B), W, 1e-3)
    assert_close(model.transform(B[5:6]), model.transform(B)[5:6], 1e-5)


def test_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(cunmf.NMF(), Ridge(1e-6)).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"nmf__n_components": [1, 3]}, cv=2).fit(FRAME, B[:, 0])
    assert search.best_params_ == {"nmf__n_components": 3}
    table = search.best_estimator_[0].transform(FRAME)
    assert list(table.columns) == ["nmf0", "nmf1", "nmf2"]
    assert table.index.equals(FRAME.index)


def test_warnings():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert cunmf.NMF(3, max_iter=1).fit(C).stop_reason_ == "iteration limit"
    with pytest.warns(cunmf.DeadComponentWarning, match="3 of 3"):
        assert cunmf.NMF(3, alpha_W=100, l1_ratio=1).fit(C).n_dead_components_ == 3
    with pytest.warns(RuntimeWarning, match="ignored unless init='custom'"):
        cunmf.NMF(4).fit(V, W=W0, H=H0)


def test_shuffle_changes_the_order_by_the_seed():
    def components(**parameters):
        start = {"W": W0.copy(), "H": H0.copy()}
        model = cunmf.NMF(4, init="custom", tol=0, max_iter=3, **parameters)
        return model.fit(V, **start).components_

    shuffled = components(shuffle=True, random_state=1)
    assert np.array_equal(shuffled, components(solver="cd", shuffle=True, random_state=1))
    assert not np.allclose(shuffled, components(solver="cd"))
    assert not np.allclose(shuffled, components(shuffle=True, random_state=2))


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-4])
@pytest.mark.parametrize(("solver", "beta"), [("cd", 2), ("mu", 2), ("mu", 1)])
def test_the_textbook_solvers_stop_no_sooner_than_scikit_learn(solver, beta, tol):
    settings = {"solver": solver, "beta_loss": beta, "tol": tol, "max_iter": 5000}
    ours, theirs = (
        kind(4, init="custom", **settings).fit(V, W=W0.copy(), H=H0.copy())
        for kind in (cunmf.NMF, decomposition.NMF)
    )
    assert theirs.n_iter_ <= ours.n_iter_ < 5000
    held = cunmf.non_negative_factorization(V, H=ours.components_, update_H=False, **settings)
    assert np.array_equal(held[0], ours.transform(V))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_components": 0}, "n_components"),
        ({"n_components": 2.5}, "n_components"),
        ({"solver": "pg"}, "solver must be one of 'auto', 'mu', 'cd'"),
        ({"solver": "cd", "beta_loss": 1}, "Frobenius"),
        ({"init": "custom"}, "needs both W and H"),
        ({"beta_loss": "l1"}, "beta_loss"),
        ({"tol": float("nan")}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"alpha_H": "other"}, "alpha_H"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"random_state": -1}, "random_state"),
        ({"device": "tpu"}, "device"),
        ({"n_init": 2, "init": "nndsvd"}, "random starts"),
        ({"n_threads": 0}, "n_threads"),
        ({"missing": True}, "missing"),
        ({"fixed_components": 1}, "array of rows"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(cunmf.InvalidOption, match=message):
        cunmf.NMF(**{"n_components": 3} | parameters).fit(B)


@pytest.mark.parametrize(
    ("W", "H", "message"),
    [(W0[1:], H0, "W is 39 x 4"), (W0, -H0, "H has a negative"), (0 * W0, H0, "full of zeros")],
)
def test_a_bad_start_is_named_and_leaves_the_model_as_it_was(W, H, message):
    model = cunmf.NMF(3).fit(FRAME)
    with pytest.raises(cunmf.InvalidInput, match=message):
        model.set_params(init="custom", n_components=4).fit(V, W=W, H=H)
    assert model.transform(FRAME).shape == (30, 3)


def test_seeds():
    def start(**parameters):
        return cunmf.NMF(3, tol=0, max_iter=1, **parameters).fit(C)

    def same(first, second):
        return np.array_equal(first.components_, second.components_)

    unseeded = start(init="random")
    assert not same(unseeded, start(init="random"))
    assert same(unseeded, start(init="random", random_state=unseeded.seed_))
    assert same(start(), start())
    state = np.random.RandomState(0)
    first, second = (start(init="random", random_state=state) for _ in range(2))
    assert not same(first, second)
    assert same(first, start(init="random", random_state=np.random.RandomState(0)))


def test_fixed_components_are_held_and_the_rest_learnt():
    W, H = planted(30, 20, 3)
    model = clone(cunmf.NMF(3, fixed_components=H[:2]))
    assert error(B, model.fit_transform(B), model.components_) < 1e-3
    assert np.array_equal(model.components_[:2], H[:2])
    custom = cunmf.NMF(init="custom", fixed_components=1).fit(C, W=W, H=H)
    assert np.array_equal(custom.components_[0], H[0])
    assert not np.array_equal(custom.components_[1], H[1])


def test_canonical_form_has_no_scale_and_keeps_the_components_places():
    W, H = planted(30, 20, 3)
    form = cunmf.canonical(W, H)
    scale = np.array([2.0, 0.5, 7.0])
    other = cunmf.canonical((W * scale)[:, ::-1], (H / scale[:, None])[::-1])
    assert_close(form.row_profiles.T * form.weights @ form.column_profiles, B, 1e-12)
    assert_close(other.column_profiles[::-1], form.column_profiles, 1e-12)
    assert_close(other.row_proportions[:, ::-1], form.row_proportions, 1e-12)
    assert list(other.order) == list(2 - form.order)
    assert (np.diff(form.weights[form.order]) <= 0).all()
    for row in range(3):  # each of these has one component alone, which is then the heaviest
        assert_close(cunmf.canonical(W[[row]], H).row_proportions, form.row_proportions[[row]], 0)


def test_top_terms_follow_the_rows_of_h():
    model = cunmf.NMF(3).fit(FRAME)
    for row, terms in zip(model.components_, model.top_terms(2, by="weight"), strict=True):
        assert [name for name, _ in terms] == list(FRAME.columns[np.argsort(-row)[:2]])
        assert terms[0][1] == pytest.approx(row.max() / row.sum())


def test_verbose_shows_a_bar(capsys):
    cunmf.NMF(3).fit(S)
    assert capsys.readouterr() == ("", "")
    cunmf.NMF(3, verbose=1).fit(S)
    printed = capsys.readouterr()
    assert not printed.out
    assert "100%" in printed.err


def test_pickles_of_format_1_open():
    model, agreed, survey = pickle.loads((HERE / "fixtures/format-1.pickle").read_bytes())
    X = pd.DataFrame([[2.0, 1, 0, 0], [0, 0, 3, 6]], columns=list("abcd"))
    assert_close(model.inverse_transform(model.transform(X)), X, 1e-3)
    assert sorted(terms[0][0] for terms in model.top_terms()) == ["a", "d"]
    assert clone(model).fit(X).n_components_ == 2
    assert_close(agreed.with_threshold(0.4).H, agreed.H, 1e-3)
    assert list(survey.table["k"]) == [1, 2, 3]


def test_a_pickle_names_no_private_module_and_a_later_format_is_refused(monkeypatch):
    assert b"cunmf._" not in pickle.dumps(cunmf.NMF(3).fit(B))
    with monkeypatch.context() as later:
        later.setattr(cunmf._pickling, "FORMAT", 99)
        stored = pickle.dumps(cunmf.NMF())
    with pytest.raises(cunmf.InvalidInput, match=r"format 99.*upgrade"):
        pickle.loads(stored)

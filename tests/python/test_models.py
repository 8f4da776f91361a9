"""Keeping a model and applying it again: names, weights, and the same answer from every side."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import HERE, B, C, S, assert_close, data, planted, run
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import cunmf

TERMS = [f"term {j}" for j in range(20)]
FRAME = pd.DataFrame(C, columns=TERMS, index=[f"document {i}" for i in range(30)])
W0, H0 = planted(30, 20, 3)
TURN = np.roll(np.arange(20), 7)
KL = {"beta_loss": "kullback-leibler"}


def as_frame(X, labels):
    return pd.DataFrame(X, columns=labels)


def as_sparse_dataset(X, labels):
    return cunmf.Dataset(scipy.sparse.csc_array(X), None, labels)


@pytest.mark.parametrize("labelled", [as_frame, as_sparse_dataset])
@pytest.mark.parametrize(
    "labels", [TERMS, range(20), range(1000, 1020), [*range(10), *TERMS[10:]]], ids=str
)
def test_columns_are_matched_by_name_everywhere(labelled, labels):
    turned = [labels[j] for j in TURN]
    X, other = labelled(B, labels), labelled(B[:, TURN], turned)
    model = cunmf.NMF(3).fit(X)
    assert_close(model.transform(other), model.transform(X), 1e-9)

    known = as_frame(H0[:, TURN], turned)
    assert np.array_equal(
        cunmf.NMF(4, fixed_components=known).fit(labelled(C, labels)).components_[:3], H0
    )
    assert_close(cunmf.NMF(init="custom").fit(X, W=W0, H=known).components_, H0, 1e-6)
    assert_close(cunmf.non_negative_factorization(X, H=known, update_H=False)[0], W0, 1e-3)


def test_repeated_names_are_paired_in_order():
    frame = as_frame(B, ["twin", "twin", *TERMS[2:]])
    model = cunmf.NMF(3).fit(frame)
    with pytest.warns(UserWarning, match='paired in their order: 1, first "twin"'):
        assert_close(model.transform(frame.iloc[:, TURN]), model.transform(frame), 1e-12)
    with pytest.raises(cunmf.InvalidInput, match=r'"twin" cannot be paired.*shared'):
        model.transform(frame.iloc[:, 1:])
    with pytest.warns(UserWarning, match="cannot be paired were left out: 2"):
        found = model.transform(frame.iloc[:, 1:], absent="shared")
    assert_close(found, model.transform(frame.iloc[:, 2:], absent="shared"), 1e-12)


def test_absent_and_unknown_columns():
    model = cunmf.NMF(3).fit(as_frame(B, TERMS))
    whole = as_frame(B, TERMS)
    part = whole.iloc[:, 8:]
    with pytest.raises(ValueError, match=r"""8 of .*"term 0".*absent='shared'.*absent='zero'"""):
        model.transform(part)
    assert_close(model.transform(part, absent="shared"), model.transform(whole), 1e-2)
    zeros = part.reindex(columns=TERMS, fill_value=0.0)
    assert_close(model.transform(part, absent="zero"), model.transform(zeros), 1e-12)
    with pytest.warns(UserWarning, match='left out: 1, first "extra"'):
        assert_close(model.transform(whole.assign(extra=9.0)), model.transform(whole), 1e-12)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_close(model.transform(B), model.transform(whole), 1e-12)
    with pytest.raises(cunmf.InvalidOption, match="absent must be one of"):
        model.transform(whole, absent=True)
    with pytest.raises(cunmf.InvalidInput, match="2 labels for 20 columns"):
        model.transform(cunmf.Dataset(B, None, ["a", "b"]))


def test_a_starting_w_is_matched_by_row():
    X = pd.DataFrame(B, index=FRAME.index)
    start = pd.DataFrame(W0, index=FRAME.index)[::-1]
    assert_close(cunmf.NMF(init="custom").fit_transform(X, W=start, H=H0), W0, 1e-6)


def test_fixed_components_keep_their_names(tmp_path):
    known = pd.DataFrame(H0[:2], columns=TERMS, index=["SBS1", "SBS5"])
    model = cunmf.NMF(3, fixed_components=known).set_output(transform="pandas").fit(FRAME)
    assert list(model.transform(FRAME).columns) == ["SBS1", "SBS5", "nmf2"]
    model.save(tmp_path)
    assert cunmf.load(tmp_path).component_labels == ["SBS1", "SBS5", ""]
    with pytest.raises(cunmf.InvalidInput, match="fixed_components lacks 1 of X's 20 columns"):
        cunmf.NMF(3, fixed_components=known.iloc[:, 1:]).fit(FRAME)


@pytest.mark.parametrize("X", [C, S, S.tocsc().astype(np.float32)], ids=["dense", "csr", "csc"])
def test_tfidf_is_scikit_learns(X):
    weights = TfidfTransformer().fit(X)
    exact = {"init": "random", "random_state": 0, "solver": "cd", "tol": 0, "max_iter": 20}
    model, plain = cunmf.NMF(3, tfidf=True, **exact), cunmf.NMF(3, **exact)
    assert_close(model.fit_transform(X), plain.fit_transform(weights.transform(X)), 1e-4)
    assert_close(model.idf_, weights.idf_, 1e-6)
    assert_close(model.transform(X[:4]), plain.transform(weights.transform(X[:4])), 1e-4)
    assert np.array_equal(S.toarray(), C)


@pytest.mark.filterwarnings("ignore::cunmf.RankAtEdgeWarning")
def test_tfidf_in_surveys_and_its_refusals():
    weighted = TfidfTransformer().fit_transform(S)
    survey = {"ranks": [1, 2, 3, 4, 5], "n_init": 1, "method": "blocks"}
    ours, theirs = cunmf.select_rank(S, tfidf=True, **survey), cunmf.select_rank(weighted, **survey)
    assert_close(ours.table["held_out"], theirs.table["held_out"], 1e-3)
    with pytest.raises(cunmf.InvalidInput, match="Negative values"):
        cunmf.NMF(3, tfidf=True).fit(-C)
    with pytest.raises(cunmf.InvalidOption, match="that fit's weights"):
        cunmf.non_negative_factorization(C, H=H0, update_H=False, tfidf=True)
    with pytest.raises(cunmf.InvalidOption, match="refit cannot weigh"):
        cunmf.consensus(C, 2, n_init=2, tfidf=True).refit(C)


@pytest.mark.parametrize("kind", ["estimator", "consensus"])
def test_python_saves_what_python_and_the_command_apply(kind, tmp_path):
    parameters = {"tfidf": True, "alpha_W": 0.002, "l1_ratio": 0.5, **KL}
    if kind == "estimator":
        model = cunmf.NMF(3, **parameters)
        W = model.fit_transform(FRAME)
    else:
        model = cunmf.consensus(FRAME, 3, n_init=4, outlier_threshold=2, **parameters)
        W = model.W
    new = FRAME.iloc[:, TURN]
    placed = model.transform(new)
    assert_close(placed, W, 3e-2)
    model.save(tmp_path / "model")
    loaded = cunmf.load(tmp_path / "model")
    assert loaded.top_terms() == model.top_terms()
    assert_close(loaded.transform(new), placed, 1e-9)
    assert_close(loaded.proportions(new), model.proportions(new), 1e-9)
    new.to_csv(tmp_path / "new.csv")
    run(
        "-m", "cunmf", "transform", tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / "new"
    )
    assert_close(cunmf.load(tmp_path / "new").W, placed, 1e-9)


def test_a_folder_is_applied_along_its_own_axis_and_saved_again(tmp_path):
    FRAME.T.to_csv(tmp_path / "V.csv")
    flags = "-k 3 --documents columns --tfidf --loss kl --alpha-h 0.01 --tol 1e-7"
    run("-m", "cunmf", "fit", tmp_path / "V.csv", *flags.split(), "-o", tmp_path / "model")
    model = cunmf.load(tmp_path / "model")
    assert_close(model.transform(FRAME.T[::-1]), model.H.T, 2e-2)
    sparse = cunmf.Dataset(S.T, TERMS, None)
    assert_close(model.proportions(sparse), model.proportions(), 2e-2)
    model.by_documents().save(tmp_path / "upright")
    assert_close(cunmf.load(tmp_path / "upright").transform(FRAME), model.H.T, 2e-2)
    model.save(tmp_path / "copy")
    for file in (tmp_path / "model").iterdir():
        assert file.read_bytes() == (tmp_path / "copy" / file.name).read_bytes()
    with pytest.raises(TypeError, match="beta_loss"):
        model.transform(FRAME.T, beta_loss=2)


def test_an_estimators_folder_has_the_w_of_x_or_one_row(tmp_path):
    model = cunmf.NMF(3).fit(FRAME)
    model.save(tmp_path / "whole", FRAME)
    model.save(tmp_path / "bare")
    whole, bare = cunmf.load(tmp_path / "whole"), cunmf.load(tmp_path / "bare")
    assert (whole.row_labels, bare.row_labels) == (list(FRAME.index), ["all rows"])
    assert_close(bare.canonical().weights, whole.canonical().weights, 1e-2)
    assert bare.report["history"] == list(model.loss_history_)
    (tmp_path / "W.npy").write_text("mine")
    with pytest.raises(cunmf.WriteError, match="will not write over"):
        model.save(tmp_path)


def test_format_1_is_applied_and_saved(tmp_path):
    model, agreed, _ = pickle.loads((HERE / "fixtures/format-1.pickle").read_bytes())
    X = pd.DataFrame([[2.0, 1, 0, 0], [0, 0, 3, 6]], columns=list("abcd"))
    for old in model, agreed:
        old.save(tmp_path)
        assert_close(cunmf.load(tmp_path).transform(X.iloc[:, ::-1]), old.transform(X), 1e-6)
    assert cunmf.load(tmp_path).report["stability"] == list(agreed.stability)
    folder = cunmf.load(HERE.parent / "io/fixtures/result-v1")
    assert (
        folder.proportions(pd.DataFrame({"new": [5.0, 0, 0]}, folder.row_labels[::-1]))[0, 1] > 0.99
    )


def test_a_canonical_form_of_format_1_gets_its_components_back_in_place():
    form = cunmf.canonical(W0 * [1, 100, 10], H0)
    state = {"_cunmf_format": 1, "order": form.order}
    for name in vars(form).keys() - {"order"}:
        state[name] = np.take(vars(form)[name], form.order, axis=int("proportions" in name))
    opened = object.__new__(cunmf.Canonical)
    opened.__setstate__(state)
    assert all(np.array_equal(value, vars(opened)[name]) for name, value in vars(form).items())


def test_proportions_of_a_row_do_not_depend_on_its_batch():
    model = cunmf.NMF(3).fit(B)
    parts = model.transform(B) * model.components_.sum(1)
    for rows in slice(None), [0], [1], [2]:
        assert_close(model.proportions(B[rows]), (parts / parts.sum(1)[:, None])[rows], 1e-4)


def test_score_is_minus_the_mean_loss_and_serves_a_search():
    model = cunmf.NMF(3).fit(C)
    residual = C[:7] - model.inverse_transform(model.transform(C[:7]))
    assert model.score(C[:7]) == pytest.approx(-np.sum(residual**2) / 7)
    search = GridSearchCV(clone(model), {"alpha_W": [0.3, 0.0]}, cv=2).fit(B)
    assert search.best_params_ == {"alpha_W": 0}


def test_top_terms_take_a_vocabulary_either_way_round():
    words = CountVectorizer()
    model = cunmf.NMF(2).fit(words.fit_transform(["zebra zebra yak", "ant ant bee"]))
    expected = model.top_terms(2, words.get_feature_names_out())
    assert model.top_terms(2, words.vocabulary_) == expected
    assert model.top_terms(2, {at: word for word, at in words.vocabulary_.items()}) == expected
    for labels in dict.fromkeys("abcd", 1), set("abcd"):
        with pytest.raises(cunmf.InvalidInput, match="column"):
            model.top_terms(2, labels)


@pytest.mark.parametrize("order", ["w-first", "h-first"])
def test_order_epsilon_and_trace(order):
    model = cunmf.NMF(init="custom", order=order, epsilon=0.5, trace=True, tol=0, max_iter=2)
    model.fit(C, W=W0 + 1, H=H0 + 1)
    assert model.device_ == "reference"
    assert "".join(step["factor"] for step in model.trace_) == (
        "WHWH" if order[0] == "w" else "HWHW"
    )
    first = model.trace_[0]
    W, H = W0 + 1, H0 + 1
    expected = (
        W * (C @ H.T) / (W @ H @ H.T + 0.5)
        if order[0] == "w"
        else H * (W.T @ C) / (W.T @ W @ H + 0.5)
    )
    assert_close(first["value"], expected, 1e-12)


def test_strict_refuses_a_zero_denominator():
    with pytest.raises(cunmf.Error, match="denominator"):
        cunmf.NMF(init="custom", strict=True).fit(C, W=W0 * [0, 1, 1], H=H0 * [[0], [1], [1]])


def test_new_cells_keep_their_topics_on_shared_genes_and_in_any_batch():
    X = cunmf.read(data("pbmc/counts.npz"), dtype="float32").X
    types = np.array(data("pbmc/cell_types.txt").read_text().splitlines())
    random = np.random.default_rng(0)
    old, new = np.split(random.permutation(X.shape[0]), [2500])
    genes = np.arange(X.shape[1])

    def cells(rows, columns=genes):
        return cunmf.Dataset(X[rows][:, columns], None, [f"gene {j}" for j in columns])

    model = cunmf.NMF(10, **KL)
    W = model.fit_transform(cells(old))
    shares = model.proportions(cells(new))
    panel = cells(new, random.permutation(genes)[:2000])
    shared, zero = (
        np.mean(model.proportions(panel, absent=absent).argmax(1) != shares.argmax(1))
        for absent in ("shared", "zero")
    )
    trained = cunmf.canonical(W, model.components_).row_proportions
    accuracy = (
        LogisticRegression(C=100, max_iter=3000).fit(trained, types[old]).score(shares, types[new])
    )
    print(f"main topic changed: {shared:.0%} shared, {zero:.0%} zero; accuracy {accuracy:.2f}")
    assert shared < zero
    assert accuracy > 0.7


def test_a_prior_for_missing_entries_goes_wherever_the_model_does(tmp_path):
    random = np.random.default_rng(0)
    X = random.poisson(random.gamma(1, 2, (60, 3)) @ np.kron(np.eye(3), [1, 2, 3, 4])).astype(float)
    X[random.random(X.shape) < 0.3] = np.nan
    model = cunmf.NMF(3, missing="ignore", tol=0, max_iter=300)
    W = model.fit_transform(X)
    assert model.noise_ > 0
    assert_close(model.prior_w_["mean"], W.mean(axis=0), 1e-2)
    assert_close(model.prior_h_["mean"], model.components_.mean(axis=1), 1e-2)
    model.save(tmp_path)
    loaded = cunmf.load(tmp_path)
    for kept in (
        model,
        loaded,
        pickle.loads(pickle.dumps(model)),
        pickle.loads(pickle.dumps(loaded)),
    ):
        assert_close(kept.transform(X), W, 1e-4)
    assert model.score(X) == pytest.approx(-model.report_["loss"] / len(X), rel=1e-2)
    turned = dataclasses.replace(loaded, W=W, row_labels=None, documents="columns")
    assert_close(turned.transform(X), model.components_.T, 1e-2)

    with pytest.raises(cunmf.InvalidOption, match="prior for missing entries, which the mu solver"):
        loaded.transform(X, solver="mu")
    with pytest.raises(cunmf.InvalidOption, match="which the cd solver"):
        model.set_params(solver="cd").transform(X)
    model.set_params(solver="auto").prior_w_ = None
    assert np.abs(model.transform(X) - W).max() > 0.02 * W.max()
    model.fit(C)
    assert model.prior_w_ is model.prior_h_ is model.noise_ is None

"""Top terms and documents, coherence, names and reports."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
from helpers import C, S, assert_close, run, scrambled

import cunmf

TERMS = [f"term {j}" for j in range(20)]
FRAME = pd.DataFrame(C, index=[f"document {i}" for i in range(30)], columns=TERMS)


@pytest.fixture
def model():
    return cunmf.NMF(3, tfidf=True).fit(FRAME)


def test_terms_are_ranked_by_the_formula_in_the_manual(model):
    p = model.components_ / model.components_.sum(1, keepdims=True)
    q = p.mean(0)
    scores = np.where(p > q, scipy.special.kl_div(p, q), 0)
    for top, score, shares in zip(model.top_terms(4), scores, p, strict=True):
        best = np.argsort(-score)[:4]
        assert top == [(TERMS[term], pytest.approx(shares[term])) for term in best]
    with pytest.raises(cunmf.InvalidOption, match="'distinctiveness', 'weight'"):
        model.top_terms(by="size")


def test_documents_are_ranked_by_the_formula_in_the_manual(model):
    amounts = model.transform(FRAME) * model.components_.sum(1)
    shares = amounts / amounts.sum(1, keepdims=True)
    lengths = (C > 0).sum(1)
    scores = amounts * shares * np.minimum(lengths / np.sort(lengths)[15], 1)[:, None]
    for top, score, share in zip(model.top_documents(FRAME, 8), scores.T, shares.T, strict=True):
        best = np.argsort(-score)[:8]
        assert top == [(FRAME.index[row], pytest.approx(share[row])) for row in best]


def test_coherence_is_npmi_in_any_form_of_the_data(model):
    def npmi(one, other):
        both = np.mean((FRAME[one] > 0) & (FRAME[other] > 0))
        return np.log(both / np.mean(FRAME[one] > 0) / np.mean(FRAME[other] > 0)) / -np.log(both)

    tops = [[name for name, _ in top] for top in model.top_terms(5)]
    expected = [np.mean([npmi(*pair) for pair in itertools.combinations(top, 2)]) for top in tops]
    twice = scipy.sparse.csr_array(scrambled(S)[::-1], shape=S.shape)
    for X in FRAME[TERMS[::-1]], *(cunmf.Dataset(X, None, TERMS) for X in (S.tocsc(), twice)):
        assert_close(model.coherence(X, 5), expected, 1e-12)


def test_names_go_wherever_the_model_goes(model, tmp_path):
    model.set_names(["a", "b", ""]).set_names({"b": "=second", 1: ""})
    assert list(model.get_feature_names_out()) == ["nmf0", "=second", "nmf2"]
    pickle.loads(pickle.dumps(model)).save(tmp_path, FRAME)
    assert "[=second]" in run("-m", "cunmf", "topics", tmp_path)
    loaded = cunmf.load(tmp_path)
    named = pickle.loads(pickle.dumps(loaded.with_names({3: "third"})))
    assert named.component_labels == ["", "=second", "third"]
    assert loaded.component_labels == ["", "=second", ""]
    assert loaded.top_documents() == model.top_documents(FRAME)
    assert model.fit(FRAME).component_labels_ is None
    agreed = cunmf.consensus(C, 2, n_init=3, tfidf=True, outlier_threshold=2).with_names(["a", "b"])
    assert (agreed.component_labels, agreed.stability.shape) == (["a", "b"], (2,))
    assert np.array_equal(agreed.document_lengths, (C > 0).sum(1))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({0: "a"}, "from 1 to 3"),
        (["a", "b"], "2 names for 3"),
        ("abc", "must be a list"),
        (["a", "a", "b"], "two topics"),
        ({1: 5}, "must be text"),
    ],
)
def test_names_that_do_not_fit_are_refused(model, names, message):
    with pytest.raises(cunmf.InvalidOption, match=message):
        model.set_names(names)
    assert model.component_labels_ is None


def test_python_and_the_command_write_one_report(model, tmp_path):
    FRAME.to_csv(tmp_path / "V.csv")
    model.save(tmp_path, FRAME)
    run("-m", "cunmf", "report", tmp_path, tmp_path / "V.csv", "--examples", 2)
    for source in model, cunmf.load(tmp_path):
        source.save_report(tmp_path / "page.html", FRAME, examples=2)
        assert (tmp_path / "page.html").read_text() == (tmp_path / "report.html").read_text()
    model.save_report(tmp_path / "page.html", labels=[f"word {j}" for j in range(20)])
    page = (tmp_path / "page.html").read_text()
    assert "word 1" in page
    assert "Proportions" not in page
    assert "all rows" not in page

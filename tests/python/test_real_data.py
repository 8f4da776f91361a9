"""What the defaults make of real matrices, judged in NumPy from the factors."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from helpers import data, error

import cunmf


@pytest.mark.parametrize(
    ("name", "k", "most"), [("orl/faces.npy", 25, 0.1720), ("jasper/pixels.npy", 4, 0.0381)]
)
def test_images_and_spectra_are_fitted_closely(name, k, most):
    X = cunmf.read(data(name)).X
    W, H, _ = cunmf.non_negative_factorization(X, n_components=k)
    assert error(X, W, H) <= most


def test_blog_posts_are_fitted_closely_under_kl():
    X = cunmf.read(data("kos/docword.kos.txt.gz")).X
    W, H, _ = cunmf.non_negative_factorization(X, n_components=10, beta_loss="kullback-leibler")
    counts = X.tocoo()
    model = np.einsum("ij,ji->i", W[counts.row], H[:, counts.col])
    divergence = counts.data @ np.log(counts.data / model) - X.sum() + W.sum(0) @ H.sum(1)
    assert 0 < divergence <= 1_206_000


def test_a_consensus_gives_blood_cell_types_components_of_their_own():
    counts = cunmf.read(data("pbmc/counts.npz")).X.tocsc()
    types = np.array(data("pbmc/cell_types.txt").read_text().splitlines())
    X = counts[:, np.argsort(-np.diff(counts.indptr), kind="stable")[:2000]].toarray()
    W = cunmf.consensus(scipy.sparse.csr_array(X / X.std(axis=0), dtype=np.float32), 10).W
    shares = W / W.sum(axis=1, keepdims=True)
    means = {str(name): shares[types == name].mean(axis=0) for name in np.unique(types)}
    for name in ("CD19+ B", "CD56+ NK", "CD14+ Monocyte"):
        own = means[name]
        elsewhere = np.max([mean for other, mean in means.items() if other != name], axis=0)
        best = np.argmax(own - elsewhere)
        assert own[best] > 0.5, name
        assert elsewhere[best] < 0.2, name


def skew(X):
    """The share of non-zeros in the commonest terms; the median term's and document's count."""
    by_term = np.sort(np.bincount(X.indices, minlength=X.shape[1]))[::-1]
    shares = [by_term[:count].sum() / X.nnz for count in (100, 1536, 10_000)]
    return shares, [np.median(by_term), np.median(np.diff(X.indptr))]


def test_the_generated_corpus_has_the_skew_of_real_text(tmp_path):
    real_shares, real_medians = skew(cunmf.read(data("20news/counts.mtx.gz")).X)
    tool = Path(os.environ.get("CUNMF_BIN", "cunmf")).with_name("make_corpus")
    if not tool.exists():
        pytest.skip("there is no make_corpus beside CUNMF_BIN")
    subprocess.run([tool, tmp_path, "20news"], check=True, capture_output=True)
    shares, medians = skew(cunmf.read(tmp_path / "counts.mtx").X)
    assert shares == pytest.approx(real_shares, rel=0.1)
    assert medians == pytest.approx(real_medians, rel=0.2, abs=1)

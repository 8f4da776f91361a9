"""The readers against files that NumPy and SciPy write, and against real ones."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

V = np.array([[1, 0, 2, 0, 0, 9], [0, 3, 0, 4, 0, 0], [0, 0, 0, 0, 0, 0], [5, 0, 0, 100, 7, 0]])


@pytest.mark.parametrize("kind", ["?", *"bBhHiIqQefdg"])
def test_npy_of_any_type_byte_order_and_layout(cunmf, kind):
    for byte_order, layout in ["<C", ">F"]:
        saved = (V / 3 if kind in "efd" else V).astype(np.dtype(kind).newbyteorder(byte_order))
        np.save("V.npy", np.asarray(saved, order=layout))
        assert_array_equal(cunmf.matrix("V.npy", V.shape), saved.astype(float))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_npz_of_any_form(cunmf, form):
    def save(values):
        matrix = sp.bsr_array(values, blocksize=(2, 3)) if form == "bsr" else sp.coo_array(values)
        sp.save_npz("V.npz", matrix.asformat(form), compressed=form != "csc")

    save(V)
    assert_array_equal(cunmf.matrix("V.npz", V.shape), V)
    save(np.where(V == 7, -7, V))
    assert "row 4, column 5" in cunmf("fit V.npz -k 1 -o out", status=1).stderr


def test_npz_with_duplicates_or_one_dense_array(cunmf):
    sp.save_npz("S.npz", sp.csr_array(([1.0, 2, 4], [1, 0, 1], [0, 3]), shape=(1, 2)))
    assert_array_equal(cunmf.matrix("S.npz", (1, 2)), [[2, 5]])
    np.savez("C.npz", format="coo", shape=[1, 2], data=[1, 2, 4], coords=[[0, 0, 0], [1, 0, 1]])
    assert_array_equal(cunmf.matrix("C.npz", (1, 2)), [[2, 5]])
    np.savez_compressed("D.npz", V)
    assert_array_equal(cunmf.matrix("D.npz", V.shape), V)


def save_csr(**changes):
    parts = {"data": [1, 2], "indices": [0, 1], "indptr": [0, 1, 2], "shape": [2, 2]}
    return lambda file: np.savez(file, format="csr", **{**parts, **changes})


def cut(save):
    def save_and_cut(file):
        save(file, V)
        file.truncate(file.tell() - 9)

    return save_and_cut


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda f: np.save(f, np.where(V == 4, np.nan, V)), "row 2, column 4"),
        (lambda f: np.save(f, np.asfortranarray(np.where(V == 4, np.inf, V))), "row 2, column 4"),
        (lambda f: np.save(f, -V), "8 entries are"),
        (lambda f: np.save(f, V[0]), "1-D"),
        (lambda f: np.save(f, V[:0]), "0 × 6"),
        (lambda f: np.save(f, V * 1j), "complex"),
        (lambda f: np.save(f, V.astype(object)), "objects"),
        (lambda f: np.save(f, V.astype(str)), "not a number type"),
        (lambda f: np.savez(f, V, V), "2 arrays"),
        (cut(np.save), "truncated"),
        (cut(np.savez), "truncated"),
        (save_csr(indices=[0, 2]), "element 2"),
        (save_csr(indptr=[0, 2, 1]), "decreases"),
        (save_csr(shape=[10**12, 2]), "limit"),
    ],
)
def test_bad_arrays_are_refused_with_no_output(cunmf, save, cause):
    with open("input", "wb") as file:
        save(file)
    assert cause in cunmf("fit input -k 1 -o out", status=1).stderr
    assert [path.name for path in Path().iterdir()] == ["input"]


def refusal_or_matrix(path):
    """By SciPy's reading: the cause that a refusal must name, or else the matrix."""
    if "invalid" in path.parts:
        return "line"
    if path.name.startswith("vector"):
        return "vector"
    if path.name == "windows_newlines.mtx":  # its line ends are bare CR, which SciPy refuses too
        return "carriage returns"
    matrix = scipy.io.mmread(path)
    matrix = matrix.toarray() if sp.issparse(matrix) else matrix
    if np.iscomplexobj(matrix):
        return "complex"
    if np.isinf(matrix).any():
        return "infinite"
    return "negative" if (matrix < 0).any() else matrix.astype(float)


def test_public_matrix_market_files_read_as_in_scipy_or_are_refused(cunmf, data):
    read = refused = 0
    for path in sorted((data / "matrix-market").rglob("*.mtx*")):
        expected = refusal_or_matrix(path)
        if isinstance(expected, str):
            message = cunmf("fit {} -k 1 -o out", path, status=1).stderr
            assert expected in message.replace(str(path), ""), message
            refused += 1
        else:
            assert_array_equal(cunmf.matrix(path, expected.shape), expected, err_msg=str(path))
            read += 1
    print(f"{read} read, {refused} refused")
    assert read > 40
    assert refused > 40


@pytest.mark.parametrize("documents", ["rows", "columns"])
def test_tfidf_is_smoothed_and_normalised_by_document(cunmf, documents):
    weighted = V * (np.log((1 + len(V)) / (1 + (V > 0).sum(0))) + 1)
    weighted /= np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-300)
    given, expected = (V, weighted) if documents == "rows" else (V.T, weighted.T)
    scipy.io.mmwrite("V.mtx", sp.coo_array(given))
    seen = cunmf.matrix("V.mtx", given.shape, f"--tfidf --documents {documents}")
    assert_allclose(seen, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("path", "shape", "first_labels"),
    [
        ("kos/docword.kos.txt.gz", (3430, 6906), [[], ["aarp"]]),
        ("pbmc/counts.npz", (3774, 16791), None),
        ("orl/faces.npy", (400, 10304), None),
        ("jasper/pixels.npy", (10000, 198), None),
        ("10x/v2", (12, 343), [["AACACGTGTACGCTGC-1"], ["DSCAM"]]),
        ("10x/v3", (1107, 507), [["AAACCCAAGGAGAGTA-1"], ["CH507-9B2.2"]]),
    ],
)
def test_real_files_run_as_they_are(cunmf, data, path, shape, first_labels):
    cunmf("fit {} -k 3 --max-iter 5 -o out", data / path)
    result = cunmf.load("out")
    assert (len(result.W), result.H.shape[1]) == shape
    assert 0 < result.fit["relative_error"] < 1
    assert (result.labels and [axis[:1] for axis in result.labels.values()]) == first_labels


def test_newsgroups_give_readable_topics(cunmf, data):
    command = "fit {} -k 20 --solver mu --tfidf --column-labels {} -o news"
    cunmf(command, data / "20news/counts.mtx.gz", data / "20news/terms.txt")
    topics = [
        set(line.replace(",", "").split()) for line in cunmf("topics news").stdout.split("\n")
    ]
    assert len([topic for topic in topics if topic]) == 20
    for pair in [{"god", "jesus"}, {"key", "encryption"}, {"drive", "scsi"}, {"game", "team"}]:
        assert any(pair <= topic for topic in topics), pair

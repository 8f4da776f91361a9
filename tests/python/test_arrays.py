"""Every form of one matrix gives one answer, and a malformed one is refused."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import (
    B,
    C,
    S,
    assert_close,
    assert_same_factors,
    factors,
    planted,
    run_script,
    scrambled,
)

import cunmf


def unaligned(array):
    shifted = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


def in_records(array):
    records = np.zeros(array.shape, [("tag", np.int32), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def raw_csr(offsets, indices, values):
    """Past SciPy's constructor, which would mend or refuse it."""
    matrix = scipy.sparse.csr_array(C.shape)
    matrix.indptr, matrix.indices, matrix.data = offsets, indices, values
    return matrix


def changed(array, position, value):
    array = array.copy()
    array[position] = value
    return array


FORMS = {
    "column-major": lambda: np.asfortranarray(C),
    "strided": lambda: np.kron(C, np.ones((2, 3)))[::2, ::3],
    "reversed": lambda: C[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda: unaligned(C),
    "a field of records": lambda: in_records(C),
    "big-endian": lambda: C.astype(">f8"),
    "uint8": lambda: C.astype(np.uint8),
    "int64": lambda: C.astype(np.int64),
    "float16": lambda: C.astype(np.float16),
    "lists": C.tolist,
    "mixed frame": lambda: pd.DataFrame(C).astype({0: "int32", 1: "float32", 2: "Int64"}),
    "sparse frame": lambda: pd.DataFrame(C).astype(pd.SparseDtype(float, 0)),
    "csr_matrix": lambda: scipy.sparse.csr_matrix(C),
    "integer csr": lambda: S.astype(np.int16),
    "stored zeros": lambda: raw_csr(np.arange(31) * 20, np.tile(np.arange(20), 30), C.ravel()),
    "duplicates, unsorted": lambda: raw_csr(*scrambled(S)),
    "64-bit offsets": lambda: raw_csr(S.indptr.astype(np.int64), S.indices, S.data),
    "strided values": lambda: raw_csr(S.indptr, S.indices, np.repeat(S.data, 2)[::2]),
} | {name: lambda name=name: S.asformat(name) for name in "csr csc coo bsr dia dok lil".split()}  # noqa: SIM905


def contents(X):
    if getattr(X, "format", None) in ("csr", "csc"):
        return [part.tolist() for part in (X.indptr, X.indices, X.data)]
    return (X.toarray() if scipy.sparse.issparse(X) else np.asarray(X)).tolist()


@pytest.mark.parametrize("form", FORMS)
def test_the_form_does_not_matter(form):
    X = FORMS[form]()
    before = contents(X)
    for parameters in ({}, {"solver": "mu", "beta_loss": 1}):
        assert_same_factors(factors(X, **parameters), factors(C, **parameters))
    assert contents(X) == before


def test_a_broadcast_row():
    X = np.broadcast_to(C[7], C.shape)
    assert_same_factors(factors(X, solver="mu"), factors(X.copy(), solver="mu"))


def test_a_start_of_any_layout_or_type_is_left_unchanged():
    W, H = (np.round(8 * factor) + 1 for factor in planted(30, 20, 3))
    odd_w, odd_h = np.asfortranarray(W), H.astype(np.int32)
    expected = factors(C, init="custom", W=W.copy(), H=H.copy())
    assert_same_factors(factors(C, init="custom", W=odd_w, H=odd_h), expected)
    assert np.array_equal(odd_w, W)
    assert np.array_equal(odd_h, H)


def test_results_have_the_precision_of_x():
    model = cunmf.NMF(3)
    assert model.fit_transform(S.astype(np.float32)).dtype == np.float32
    assert model.components_.dtype == np.float32
    assert model.transform(C).dtype == np.float64


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (changed(B, np.s_[2:4, 5], -1), r"negative entry \(-1\) at row 2, column 5.* 2 entries"),
        (changed(B, (2, 5), np.nan), "NaN entry at row 2, column 5"),
        (scipy.sparse.csc_array(changed(B, (2, 5), np.inf)), "infinite entry at row 2, column 5"),
        (np.ma.masked_array(B, changed(B < 0, (9, 4), True)), "NaN entry at row 9, column 4"),
        (raw_csr(changed(S.indptr, 3, 0), S.indices, S.data), "offset"),
        (raw_csr(changed(S.indptr, 3, 0), S.indices, S.data.astype(int)), "offset"),
        (raw_csr(S.indptr, changed(S.indices, 9, 20), S.data), "index"),
        (raw_csr(S.indptr[:-1], S.indices, S.data), "needs 31 offsets"),
        (raw_csr(S.indptr, S.indices[:-1], S.data), "an index for each value"),
        (raw_csr(S.indptr, S.indices.astype(np.int16), S.data), "int32 or int64"),
        (S.astype(complex), "Complex"),
        (scipy.sparse.coo_array(C[0]), "must be a matrix"),
        (scipy.sparse.csr_array((0, 5)), "0 x 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_matrix_is_refused_with_its_fault(X, message):
    with pytest.raises(cunmf.InvalidInput, match=message):
        cunmf.NMF(3).fit(X)


@pytest.mark.parametrize("form", ["nan", "masked", "absent"])
def test_hidden_entries_come_back(form):
    V = np.matmul(*planted(90, 60, 3))
    hidden = np.random.default_rng(2).random(V.shape) < 0.2
    seen = np.nonzero(~hidden)
    X, missing = {
        "nan": (np.where(hidden, np.nan, V), "ignore"),
        "masked": (np.ma.masked_array(np.where(hidden, 99, V), hidden), "ignore"),
        "absent": (scipy.sparse.coo_array((V[seen], seen), V.shape), "ignore-absent"),
    }[form]
    model = cunmf.NMF(3, missing=missing, max_iter=3000, tol=0)
    restored = model.inverse_transform(model.fit_transform(X))
    assert np.linalg.norm((restored - V)[hidden]) < 0.01 * np.linalg.norm(V[hidden])
    assert_close(model.inverse_transform(model.transform(X)), restored, 0.02)


USABLE = {
    "row-major": lambda X: X,
    "column-major float32": lambda X: np.asfortranarray(X, np.float32),
    "a slice": lambda X: X[::2, 10:],
    "frame": pd.DataFrame,
    "csr": scipy.sparse.csr_array,
    "csc float32": lambda X: scipy.sparse.csc_array(X, dtype=np.float32),
}


def bytes_allocated_by_fit(X):
    tracemalloc.start()  # NumPy reports its arrays to it
    cunmf.NMF(1, tol=0, max_iter=1).fit(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("form", USABLE)
def test_a_usable_layout_is_not_copied(form):
    X = np.ones((1000, 600))
    assert bytes_allocated_by_fit(USABLE[form](X)) < X.nbytes / 20
    assert bytes_allocated_by_fit(X.astype(int)) >= X.nbytes


def test_sparse_matrices_stay_sparse():
    printed = run_script("""
        import re, warnings, numpy as np, scipy.sparse, cunmf
        warnings.simplefilter("ignore")

        def megabytes(name):
            return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e3

        def growth(work):
            open("/proc/self/clear_refs", "w").write("5")  # resets this process's peak
            before = megabytes("VmRSS")
            work()
            return megabytes("VmHWM") - before

        random = np.random.default_rng(0)
        n = 100_000
        X = scipy.sparse.csr_array((1 + random.random(n), random.permutation(n), np.arange(n + 1)))
        short = {"max_iter": 5, "device": "cpu"}
        print(growth(lambda: cunmf.NMF(2, **short).fit(X).transform(X)))
        print(growth(lambda: cunmf.select_rank(X, [1, 2], n_init=2, **short)))

        X = scipy.sparse.random_array((2000, 2000), density=0.1, random_state=0, format="csr")
        kl = cunmf.NMF(200, beta_loss=1, solver="mu", init="random", max_iter=1, device="cpu")
        print(growth(lambda: kl.fit(X)))
    """)
    fit, ranks, kl = map(float, printed.split())
    assert fit < 200
    assert ranks < 200
    assert kl < 160  # non-zeros times k would be 640

"""AnnData and Cell Ranger files, as anndata and h5py write them, and AnnData as an input."""

import gzip
import shutil
import zlib

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import C, S, assert_same_factors, data, factors, run, run_script
from numpy.testing import assert_array_equal

import cunmf

CELLS = [f"细胞 {i}" for i in range(30)]
GENES = [f"gene{j}" for j in range(20)]
FORMS = [np.array, sp.csr_matrix, sp.csc_matrix]


def frame(names, dtype=object):
    return pd.DataFrame(index=pd.Index(names, dtype=dtype))


def annotated(X, **more):
    return anndata.AnnData(X, frame(CELLS), frame(GENES), **more)


def saved(cells, path, **how):
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(path, **how)
    return path


def dense(X):
    return X.toarray() if sp.issparse(X) else X


def assert_is(dataset, X, rows=CELLS, columns=GENES):
    assert_array_equal(dense(dataset.X), dense(X))
    assert (dataset.row_labels, dataset.column_labels) == (list(rows), list(columns))


@pytest.fixture
def path(tmp_path):
    return saved(annotated(sp.csr_matrix(C)), tmp_path / "cells.h5ad")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("dtype", "compression"), [("f4", None), ("i8", "gzip"), ("u1", "lzf"), ("?", "gzip")]
)
def test_h5ad_of_any_form_type_and_packing(tmp_path, form, dtype, compression):
    X = form(C.astype(dtype))
    dataset = cunmf.read(saved(annotated(X), tmp_path / "a.h5ad", compression=compression))
    assert_is(dataset, X)
    assert sp.issparse(dataset.X) == sp.issparse(X)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("compression", [None, "lzf"])
def test_a_matrix_of_many_blocks(tmp_path, form, compression):
    X = np.random.default_rng(0).integers(3, size=(97, 9001)).astype("f4")
    cells = anndata.AnnData(form(X))
    dataset = cunmf.read(saved(cells, tmp_path / "a.h5ad", compression=compression), dtype="f4")
    assert_is(dataset, X, cells.obs_names, cells.var_names)


def test_layers_and_raw(tmp_path):
    cells = annotated(C - 1, layers={"counts": sp.csc_matrix(2 * C)})
    cells.raw = annotated(sp.csr_matrix(C))
    path = saved(cells[:, :5].copy(), tmp_path / "a.h5ad")
    assert_is(cunmf.read(path, layer="counts"), 2 * C[:, :5], columns=GENES[:5])
    assert_is(cunmf.read(path, layer="raw"), C)
    with pytest.raises(cunmf.InvalidInput, match=r'negative.*layer chooses among "X", "counts"'):
        cunmf.read(path)
    with pytest.raises(cunmf.InvalidInput, match=r'no matrix "count"; layer chooses.*"raw"'):
        cunmf.read(path, layer="count")
    run("-m", "cunmf", "fit", path, "--layer", "raw", "-k", 2, "-o", tmp_path / "out")
    assert cunmf.load(tmp_path / "out").column_labels == GENES

    cells.layers["raw"] = 3 * C
    with pytest.raises(cunmf.InvalidInput, match=r'ambiguous.*"layers/raw", "raw/X"'):
        cunmf.read(saved(cells, path), layer="raw")
    assert_is(cunmf.read(path, layer="layers/raw"), 3 * C)
    assert_is(cunmf.read(path, layer="raw/X"), C)
    np.save(tmp_path / "a.npy", C)
    with pytest.raises(cunmf.InvalidOption, match="layer is for HDF5"):
        cunmf.read(tmp_path / "a.npy", layer="raw")


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_an_index_of_any_encoding_and_name(path, dtype):
    obs = frame(CELLS, dtype).rename_axis("barcode").assign(batch=1)
    with h5py.File(path, "r+") as file:
        with anndata.settings.override(allow_write_nullable_strings=True):
            anndata.io.write_elem(file, "obs", obs)
        assert isinstance(file["obs/barcode"], h5py.Group) == (dtype is not object)
    assert_is(cunmf.read(path), C)


def test_the_layout_before_anndata_0_7(tmp_path):
    def records(names):
        return np.array([(name.encode(), 1) for name in names], [("index", "S12"), ("n", "i4")])

    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file.update({"X": C[:, :5], "obs": records(CELLS), "var": records(GENES[:5])})
        file["raw.var"] = records(GENES)
        raw = file.create_group("raw.X")
        raw.update({"data": S.data, "indices": S.indices, "indptr": S.indptr})
        raw.attrs.update(h5sparse_format="csr", h5sparse_shape=S.shape)
    assert_is(cunmf.read(tmp_path / "old.h5ad"), C[:, :5], columns=GENES[:5])
    assert_is(cunmf.read(tmp_path / "old.h5ad", layer="raw"), C)


@pytest.mark.filterwarnings("ignore")  # anndata's, about old files
@pytest.mark.parametrize("name", ["anndata-0.7.8.h5ad", "layers.h5ad"])
def test_real_h5ad_files_read_as_in_anndata(name):
    path = data("hdf5") / name
    cells = anndata.read_h5ad(path)
    matrices = {None: cells.X, **cells.layers}
    for layer, X in matrices.items():
        assert_is(cunmf.read(path, layer=layer), X, cells.obs_names, cells.var_names)
    assert len(matrices) > 2
    if cells.raw:
        assert_is(cunmf.read(path, layer="raw"), cells.raw.X, cells.obs_names, cells.raw.var_names)
    with pytest.raises(cunmf.InvalidInput, match="no X, no layers and no raw"):
        cunmf.read(data("hdf5/anndata-0.11.4.h5ad"))


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_cell_rangers_file_is_its_folder(version):
    folder = cunmf.read(data(f"10x/{version}"))
    file = cunmf.read(data(f"hdf5/10x-{version}.h5"))
    assert_is(file, folder.X, folder.row_labels, folder.column_labels)


def replace(name, values=None, **how):
    def change(file):
        del file[name]
        file.create_dataset(name, data=values, **how)

    return change


def link(kind):
    def change(file):
        twin = shutil.copy(file.filename, file.filename + ".twin")
        del file["X/data"]
        if kind == "virtual":
            layout = h5py.VirtualLayout(S.data.shape, float)
            layout[:] = h5py.VirtualSource(twin, "X/data", S.data.shape)
            file.create_virtual_dataset("X/data", layout)
        elif kind == "bytes":
            file.create_dataset("X/data", S.data.shape, "u1", external=[(twin, 0, S.nnz)])
        else:
            file["away"] = h5py.ExternalLink(twin, "X/data")
            file["X/data"] = h5py.SoftLink("/away") if kind == "soft" else file.get("away", 0, 0, 1)

    return change


def half_written(file):
    del file["X"]
    file.create_dataset("X", C.shape, "f4", chunks=(10, 20), compression="gzip")[:20] = C[:20]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *((link(kind), "another file") for kind in ["external", "soft", "virtual", "bytes"]),
        (replace("X", shape=(10**6, 10**6), dtype="f4"), "only 0 bytes were written"),
        (replace("X/data", shape=(10**12,), dtype="f4", compression="gzip"), "only 0 bytes"),
        (replace("obs/_index", shape=(30,), dtype=f"S{10**9}"), "only 0 bytes"),
        (half_written, "30 × 20 elements are promised"),
        (lambda file: file["X"].attrs.create("shape", [10**12, 20]), "the limit is"),
        (lambda file: file["X"].attrs.create("shape", [2 * 10**9, 20]), "drop the empty ones"),
        (lambda file: file["X"].attrs.create("shape", [31, 20]), "31 elements for 32 offsets"),
        (lambda file: file["X"].attrs.create("shape", [30, 19]), "is 19, not a whole number"),
        (lambda file: file["X"].attrs.create("shape", [30]), "two numbers"),
        (replace("X/indptr", S.indptr[::-1]), "must rise from 0"),
        (replace("X/indices", S.indices[1:]), f"for {S.nnz} values"),
        (replace("X/data", S.data * np.nan), r"row 1, column \d.*missing='ignore'"),
        (replace("X", C * 1j), "real numbers"),
        (replace("X", C[0]), "1-D"),
        (replace("var/_index", GENES[1:]), "19 elements for 20 columns"),
        (replace("var/_index", np.array([b"caf\xe9"] * 20)), "not UTF-8"),
        (lambda file: file.move("obs", "row_attrs"), "Loom"),
        (lambda file: file.create_group("mod"), "MuData"),
        (lambda file: file.pop("obs"), "neither AnnData nor Cell Ranger"),
    ],
)
def test_bad_files_are_refused_by_name(path, capfd, change, cause):
    with h5py.File(path, "r+") as file:
        if isinstance(file["obs/_index"], h5py.Group):
            replace("obs/_index", CELLS)(file)
        change(file)
    with pytest.raises(cunmf.InvalidInput, match=cause):
        cunmf.read(path)
    assert capfd.readouterr().err == ""


def test_a_matrix_too_large_for_memory_is_refused_with_its_bytes(path):
    zeros = zlib.compress(bytes(10**6), 1)
    with h5py.File(path, "r+") as file:
        del file["X"]
        X = file.create_dataset("X", (1000, 10**6), "u1", chunks=(1, 10**6), compression="gzip")
        for row in range(1000):
            X.id.write_direct_chunk((row, 0), zeros)
    printed = run_script(f"""
        import resource, cunmf
        resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
        try:
            cunmf.read({str(path)!r})
        except MemoryError as error:
            print(error)
    """)
    assert "reading" in printed
    assert "8000000000" in printed.replace(",", "")


def test_a_truncated_or_packed_file(path):
    whole = path.read_bytes()
    for content, cause in (whole[:-9], "truncated"), (gzip.compress(whole), "unpack it first"):
        path.write_bytes(content)
        with pytest.raises(cunmf.InvalidInput, match=cause):
            cunmf.read(path)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("backed", [None, "r"])
def test_an_anndata_is_an_input_with_its_names(tmp_path, form, backed):
    cells = annotated(form(C))
    cells.raw = cells
    cells = anndata.read_h5ad(saved(cells, tmp_path / "a.h5ad"), backed=backed)
    for X in cells, cells.raw:
        assert_same_factors(factors(X), factors(C))
    if form is np.array or not backed:  # anndata 0.12.6 cannot slice the others with SciPy 1.17
        assert_same_factors(factors(cells[3:20]), factors(C[3:20]))

    model = cunmf.NMF(3).fit(cells)
    assert list(model.feature_names_in_) == GENES
    reordered = anndata.AnnData(form(C[:, ::-1]), var=frame(GENES[::-1]))
    assert np.allclose(model.transform(reordered), model.transform(cells))
    model.save(tmp_path / "out", cells)
    assert cunmf.load(tmp_path / "out").row_labels == CELLS
    assert cunmf.consensus(cells, 3, n_init=3).row_labels == CELLS


@pytest.mark.parametrize("backed", [None, "r"])
def test_an_anndata_without_x(tmp_path, backed):
    path = saved(annotated(None, layers={"counts": C}), tmp_path / "a.h5ad")
    with pytest.raises(cunmf.InvalidInput, match="AnnData without X"):
        cunmf.NMF(3).fit(anndata.read_h5ad(path, backed=backed))

"""Gene programs: against planted ones, and against each step written out in NumPy."""

import pickle

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from helpers import HERE, assert_close, run, scrambled

import cunmf

K, MARKERS, GENES = 4, 25, 300


def planted_cells(cells=400, seed=0):
    """Program j raises genes 25 j to 25 j + 24 tenfold. Cells differ in depth."""
    shared = np.random.default_rng(7).lognormal(0, 0.7, GENES)
    spectra = np.tile(shared, (K, 1))
    for j in range(K):
        spectra[j, j * MARKERS : (j + 1) * MARKERS] *= 10
    spectra /= spectra.sum(axis=1, keepdims=True)
    random = np.random.default_rng(seed)
    usages = random.dirichlet([0.3, 0.25, 0.2, 0.15], cells)
    counts = random.poisson(random.lognormal(7, 0.4, (cells, 1)) * (usages @ spectra))
    adata = anndata.AnnData(scipy.sparse.csr_matrix(counts.astype(np.float32)))
    adata.obs_names = [f"c{i}" for i in range(cells)]
    adata.var_names = [f"g{j}" for j in range(GENES)]
    return adata, usages


CELLS, USAGES = planted_cells()
COUNTS = CELLS.X.toarray().astype(float)


def find(data=CELLS, k=K, **keywords):
    return cunmf.gene_programs(data, k, **{"n_init": 8, "n_genes": 120} | keywords)


@pytest.fixture(scope="module")
def programs():
    return find(k=range(2, 7))


def planted_as(programs):
    return [int(top[0][1:]) // MARKERS for top in programs.top_genes(1)]


def nnls(A, B):
    return np.array([scipy.optimize.nnls(A, b)[0] for b in B.T]).T


def test_it_finds_the_planted_rank_genes_and_usages(programs):
    assert programs.survey.best == K
    assert {f"g{j}" for j in range(K * MARKERS)} <= set(programs.genes)
    planted = planted_as(programs)
    assert sorted(planted) == list(range(K))
    for j, top in enumerate(programs.top_genes(10)):
        assert {int(name[1:]) // MARKERS for name in top} == {planted[j]}
        assert np.corrcoef(programs.usages[:, j], USAGES[:, planted[j]])[0, 1] > 0.98
    assert_close(programs.usages.sum(axis=1), np.ones(len(USAGES)), 1e-12)
    assert np.abs(programs.proportions() - programs.usages).max() < 0.02


def test_each_table_is_what_its_definition_says(programs):
    chosen = programs.gene_indices
    per_million = COUNTS / COUNTS.sum(axis=1, keepdims=True) * 1e6
    scaled = COUNTS[:, chosen] / COUNTS[:, chosen].std(axis=0, ddof=1)
    assert_close(programs.pool.X.toarray(), scaled, 1e-6)
    assert_close(programs.spectra.sum(axis=1), np.ones(K), 1e-6)
    first = nnls(programs.spectra.T, scaled.T).T
    spectra = nnls(first / first.sum(axis=1, keepdims=True), per_million)
    assert_close(programs.spectra_tpm, spectra, 1e-4)
    deviation = per_million.std(axis=0)
    z = (per_million - per_million.mean(axis=0)) / deviation
    assert_close(programs.gene_scores, np.linalg.lstsq(first, z)[0], 1e-4)
    weighted = (spectra / deviation)[:, chosen].T, (per_million / deviation)[:, chosen].T
    assert_close(programs.W, nnls(*weighted).T, 1e-4)
    for j in range(K):
        members = programs.pool.components[programs.clusters == j]
        median = np.median(members, axis=0)
        assert_close(programs.spectra[j], median / median.sum(), 1e-6)


def test_the_genes_are_those_most_dispersed_for_their_mean(programs):
    per_million = COUNTS / COUNTS.sum(axis=1, keepdims=True) * 1e6
    mean = per_million.mean(axis=0)
    fano = per_million.var(axis=0) / mean
    slope = (fano / mean)[np.argsort(-mean)[:20]].min()
    inside = [(x > np.quantile(x, 0.1)) & (x < np.quantile(x, 0.9)) for x in (mean, fano)]
    ratio = fano / (slope * mean + np.median(fano[inside[0] & inside[1]]))
    assert programs.gene_indices.tolist() == sorted(np.argsort(-ratio)[:120])


def unsorted():
    matrix = scipy.sparse.csr_array(COUNTS.shape)
    matrix.indptr, matrix.indices, matrix.data = scrambled(CELLS.X)
    return matrix


@pytest.mark.parametrize(
    "form",
    [COUNTS.astype(np.uint16), np.asfortranarray(COUNTS), CELLS.X.tocsc(), unsorted()],
    ids=["integers", "column-major", "csc", "unsorted"],
)
def test_any_layout_and_any_threads_give_the_same_bits(programs, form):
    found = find(form, n_threads=3)
    assert found.genes == programs.gene_indices.tolist()
    assert (found.gene_scores == programs.gene_scores).all()
    assert (found.W == programs.W).all()


def test_a_file_and_a_layer_are_read(programs, tmp_path):
    adata = CELLS.copy()
    adata.layers["counts"] = adata.X.copy()
    adata.X.data = np.log1p(adata.X.data)
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "cells.h5ad")
    for data in (adata, tmp_path / "cells.h5ad"):
        with pytest.raises(cunmf.InvalidInput, match="raw counts"):
            find(data)
        assert find(data, layer="counts").top_genes() == programs.top_genes()
        with pytest.raises(cunmf.InvalidInput, match="counts"):
            find(data, layer="spliced")


def test_another_rank_or_threshold_runs_no_restarts(programs, monkeypatch):
    monkeypatch.delattr("cunmf._core.survey_programs")
    assert programs.survey.programs(3).gene_scores.shape == (3, GENES)
    threshold = np.quantile(programs.survey.pools[6].distances, 0.7)
    assert (programs.survey.programs(6, threshold).clusters == -1).sum() == 15
    assert (programs.with_threshold(0.5).W == programs.W).all()
    with pytest.raises(cunmf.InvalidOption, match="not one of"):
        programs.survey.programs(9)


def test_counts_that_have_changed_are_refused():
    adata = CELLS.copy()
    found = find(adata)
    adata.X.data **= 2
    with pytest.raises(cunmf.InvalidInput, match="changed"):
        found.with_threshold(0.1)


def test_new_cells_get_their_usages_from_raw_counts(programs, tmp_path):
    new, usages = planted_cells(100, seed=1)
    found = programs.usages_of(new)
    assert (np.diag(np.corrcoef(found.T, usages.T[planted_as(programs)])[:K, K:]) > 0.98).all()
    assert_close(programs.transform(CELLS), programs.W, 1e-5)

    programs.save(tmp_path / "run")
    shuffled = new[:, np.random.default_rng(0).permutation(GENES)].copy()
    for model in (cunmf.load(tmp_path / "run"), pickle.loads(pickle.dumps(programs))):
        assert_close(model.transform(shuffled), programs.transform(new), 1e-5)

    assert_close(programs.usages_of(new[:, programs.genes].copy()), found, 1e-5)
    with pytest.raises(cunmf.InvalidInput, match=r"lacks 1 .*g0"):
        programs.usages_of(new[:, 1:].copy())
    assert_close(programs.usages_of(new[:, 1:].copy(), absent="shared"), found, 0.05)


def test_a_pickle_has_the_restarts_and_not_the_counts(programs):
    survey = pickle.loads(pickle.dumps(programs)).survey
    with pytest.raises(cunmf.InvalidOption, match="data="):
        survey.programs(K)
    assert (survey.programs(K, data=CELLS).W == programs.W).all()


def test_the_tables_have_cnmfs_names_and_layouts(programs, tmp_path):
    programs.save(tmp_path / "run")

    def table(name):
        return pd.read_csv(tmp_path / f"run/run.{name}.txt", sep="\t", index_col=0)

    usages = table("usages.k_4.dt_0_5.consensus")
    assert list(usages.columns) == ["1", "2", "3", "4"]
    assert list(usages.index) == list(CELLS.obs_names)
    assert_close(usages, programs.W, 1e-7)
    for name, values, genes in [
        ("gene_spectra_score.k_4.dt_0_5", programs.gene_scores, CELLS.var_names),
        ("gene_spectra_tpm.k_4.dt_0_5", programs.spectra_tpm, CELLS.var_names),
        ("spectra.k_4.dt_0_5.consensus", programs.spectra, programs.genes),
    ]:
        assert list(table(name).index) == [1, 2, 3, 4]
        assert list(table(name).columns) == list(genes)
        assert_close(table(name), values, 1e-7)
    assert table("starcat_spectra.k_4.dt_0_5").index[0] == "GEP1"
    assert (tmp_path / "run/run.overdispersed_genes.txt").read_text().split("\n") == programs.genes
    with np.load(tmp_path / "run/run.k_selection_stats.df.npz") as arrays:
        stats = pd.DataFrame(**arrays)
    assert_close(stats.prediction_error, programs.survey.table["error"], 0)
    assert_close(stats, table("k_selection_stats"), 1e-12)


def test_names_stay_text_in_the_tables(tmp_path):
    names = ["=1+1", "a\tb", 'say "x"', "基因", *CELLS.var_names[4:]]
    find(cunmf.Dataset(COUNTS, None, names), outlier_threshold=2).save(tmp_path / "run")
    scores = pd.read_csv(tmp_path / "run/run.gene_spectra_score.k_4.dt_2_0.txt", sep="\t")
    assert list(scores.columns[1:5]) == ["'=1+1", *names[1:4]]


def test_annotating_matches_by_name(programs):
    adata = CELLS[::-2, 5:].copy()
    programs.with_names({2: "B"}).annotate(adata)
    assert list(adata.obsm["programs_usages"].columns[:2]) == ["program 1", "B"]
    assert_close(adata.obsm["programs_usages"], programs.usages[::-2], 0)
    assert_close(adata.varm["programs_gene_scores"], programs.gene_scores.T[5:], 0)
    assert list(adata.var_names[adata.var["programs_overdispersed"]]) == programs.genes[5:]


def test_other_cells_are_not_annotated_though_their_numbers_agree():
    own, other = (anndata.AnnData(CELLS.X[at : at + 200], var=CELLS.var) for at in (0, 200))
    found = find(own)
    for adata in other, CELLS[:200].copy():
        adata.X = other.X
        with pytest.raises(cunmf.InvalidInput, match="usages_of"):
            found.annotate(adata)
    normalised = own.copy()
    normalised.X.data = np.log1p(normalised.X.data)
    found.annotate(normalised)
    assert_close(normalised.obsm["programs_usages"], found.usages, 0)


def test_tables_of_other_cells_are_not_left_beside_new_ones(programs, tmp_path):
    programs.save(tmp_path)
    programs.survey.programs(3).save(tmp_path)
    with pytest.raises(cunmf.WriteError, match="other cells or genes"):
        find(CELLS[:300].copy()).save(tmp_path)
    assert cunmf.load(tmp_path).W.shape == (400, 3)


def test_few_shared_genes_are_mentioned(programs):
    with pytest.warns(UserWarning, match="only 9 of the model's 120"):
        programs.usages_of(CELLS[:, :9].copy(), absent="shared")


def test_the_markers_are_the_top_genes_and_groups_go_by_name(programs):
    labels = cunmf.plot.markers(programs, 2).axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == np.ravel(programs.top_genes(2)).tolist()
    groups = pd.Series(USAGES.argmax(axis=1), CELLS.obs_names)
    straight, shuffled = (
        [bar.get_width() for bar in cunmf.plot.group_means(programs, groups=each).axes[0].patches]
        for each in (groups, groups.sample(frac=1, random_state=0))
    )
    assert straight == shuffled
    plt.close("all")


def test_empty_cells_and_genes_get_zeros():
    counts = COUNTS.copy()
    counts[3], counts[:, 200] = 0, 0
    with pytest.warns(UserWarning, match="1 of 400 cells"):
        found = find(counts, n_genes=5000)
    assert len(found.genes) == GENES - 1
    assert not found.usages[3].any()
    assert not found.gene_scores[:, 200].any()
    assert np.isfinite(found.gene_scores).all()


def test_bad_input_is_refused_by_name():
    for data, message in [
        (-COUNTS, "negative"),
        (np.where(COUNTS == 3, np.nan, COUNTS), "NaN"),
        (np.ones((9, 9)), "no gene varies"),
    ]:
        with pytest.raises(cunmf.InvalidInput, match=message):
            find(data)
    with pytest.raises(cunmf.InvalidOption, match="too many"):
        find(k=121)
    with pytest.raises(cunmf.InvalidInput, match="threshold") as raised:
        find(k=6, outlier_threshold=1e-12)
    assert raised.value.survey.programs().W.shape == (400, 6)


def test_the_tutorial(tmp_path):
    printed = run(HERE.parents[1] / "docs/run_tutorial.py", tmp_path, "--page", "programs.md")
    assert "Recommended k: 4" in printed
    assert "recommended k: 4" in printed
    assert len(list((tmp_path / "run/restarts").iterdir())) == 100, "Python repeated a fit"
    kinds = [name.rstrip("0123456789") for name in cunmf.load(tmp_path / "blood").component_labels]
    assert sorted(kinds) == ["B", "CYCLE", "MONO", "T"]
    assert plt.imread(tmp_path / "programs.png").std() > 0.05

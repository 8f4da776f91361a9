"""Gene programs from single-cell counts, by the method of Kotliar et al. (2019)."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._apply import Floats, tell
from ._errors import Error, InvalidInput, InvalidOption
from ._estimator import NMF
from ._feedback import progress_bar, warn_about, warn_about_edge, warn_about_gpu
from ._inputs import Dataset, Input, from_core, is_numbering
from ._options import integer, real
from ._pickling import Versioned
from ._processes import ALONE
from ._read import read
from ._results import FilePath
from ._spaces import NUMPY, Array
from ._survey import OUTLIER_THRESHOLD, ComponentPool, Consensus, score_lines

_USUAL = _core.program_options()
_SCORES = ("k", "silhouette", "least_stability", "error")


def _counts_of(data: Any, layer: str | None) -> Input:
    if isinstance(data, str | os.PathLike):
        data = read(data, dtype=np.float32, layer=layer)
    elif layer is not None:
        data = _layer_of(data, layer)
    return Input(data, "data", "float32").on_host()


def _layer_of(adata: Any, layer: str) -> Any:
    if not hasattr(adata, "layers"):
        raise InvalidOption("layer is for an AnnData or an .h5ad file")
    if layer in adata.layers:
        return Dataset(adata.layers[layer], list(adata.obs_names), list(adata.var_names))
    if layer == "raw" and adata.raw is not None:
        return adata.raw
    known = [*adata.layers, *(["raw"] if adata.raw is not None else [])]
    raise InvalidInput(f"the AnnData has no layer {layer!r}; it has {known}")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ProgramSurvey(Versioned):
    """The restarts at each rank, their scores, and the rank that those recommend."""

    best: int
    rule: str
    at_edge: bool
    table: dict[str, NDArray[Any]]
    """Columns k, silhouette, least_stability and error; pandas.DataFrame takes it."""
    pools: dict[int, ComponentPool]
    gene_means: Floats
    """In counts per million. They show whether counts are still the ones that were fitted."""
    source: tuple[Any, str | None] | None = field(default=None)
    """The data and its layer. A pickle leaves them out."""

    def programs(
        self,
        k: int | None = None,
        outlier_threshold: float = OUTLIER_THRESHOLD,
        *,
        data: Any = None,
        layer: str | None = None,
    ) -> "GenePrograms":
        """The programs at one of the ranks, by default the best. It runs no restarts.

        It reads the counts again. Pass `data` after a pickle, or if they have moved.
        """
        if data is None and self.source is None:
            raise InvalidOption("a pickle does not hold the counts; pass them as data=")
        V = _counts_of(*((data, layer) if data is not None else self.source))  # type: ignore[misc]
        pool = self._pool(self.best if k is None else k)
        cells = _core.prepare_counts(V.lend(NUMPY), pool.X.shape[1], pool._options(), ALONE)
        if V.shape[0] != pool.X.shape[0] or not (
            cells.mean.shape == self.gene_means.shape and np.allclose(cells.mean, self.gene_means)
        ):
            raise InvalidInput("the counts have changed since the restarts; pass them as data=")
        return self._draw(V, cells, pool, outlier_threshold)

    def _pool(self, k: int) -> ComponentPool:
        if k not in self.pools:
            raise InvalidOption(f"k = {k!r} is not one of the ranks tried, {list(self.pools)}")
        return self.pools[k]

    def _draw(
        self, V: Input, cells: _core.CellCounts, pool: ComponentPool, outlier_threshold: float
    ) -> "GenePrograms":
        threshold = real("outlier_threshold", outlier_threshold)
        options = pool._options()
        fields, report, weights = _core.gene_programs(
            cells,
            pool.n_components,
            pool.components,
            pool.distances,
            pool.losses,
            threshold,
            options,
            ALONE,
        )
        warn_about(report, options)
        described = pool._described(fields["stability"], threshold)
        described |= {"command": "programs", "gene_weights": weights}
        return GenePrograms(
            row_labels=V.row_labels,
            column_labels=V.column_labels,
            report=report.to_dict(options) | described,
            outlier_threshold=threshold,
            pool=pool,
            survey=self,
            **fields,
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"source": None}

    def __repr__(self) -> str:
        lines = score_lines(self.table)
        return "\n".join([*lines, f"Recommended k: {self.best}.", f"Rule: {self.rule}."])


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GenePrograms(Consensus):
    """A model of counts per million, with the most used program first.

    W is the usages as cNMF writes them, and H is `spectra_tpm`. `transform` and `usages_of` take
    the raw counts of new cells.
    """

    gene_scores: Floats
    """For all genes: the regression of z-scored counts per million on usage."""
    spectra: Floats
    """On the overdispersed genes: the consensus of the restarts, each row summing to one."""
    survey: ProgramSurvey

    @property
    def gene_indices(self) -> NDArray[np.intp]:
        """The columns of the overdispersed genes."""
        return np.flatnonzero(self.report["gene_weights"])

    @property
    def genes(self) -> list[str] | list[int]:
        """The overdispersed genes by name, or by column if the data had no names."""
        return self._named(self.gene_indices.tolist())

    @property
    def usages(self) -> Floats:
        """Cells × k. A row sums to one, or to zero if the cell has none of the genes."""
        return _shares(self.W)

    @property
    def spectra_tpm(self) -> Array:
        """k × all genes, in counts per million."""
        return self.H

    def usages_of(self, data: Any, *, layer: str | None = None, **keywords: Any) -> Floats:
        """The `usages` of new cells. The other keywords are those of `transform`."""
        V = _counts_of(data, layer)
        counts = Dataset(V.to_host(), V.row_labels, V.column_labels)
        return _shares(self.transform(counts, **keywords))

    def top_genes(self, count: int = 100) -> list[list[str] | list[int]]:
        """For each program, the genes with the highest scores."""
        return [self._named(self._top(program, count)) for program in range(len(self.H))]

    def _top(self, program: int, count: int) -> list[int]:
        return _core.top_genes(
            Input(self.gene_scores).lend(NUMPY), program, integer("count", count)
        )

    def with_threshold(self, outlier_threshold: float) -> "GenePrograms":
        """The same restarts at another threshold. `survey.programs` also takes another k."""
        return self.survey.programs(len(self.H), outlier_threshold)

    def refit(self, X: Any) -> Array:
        raise InvalidOption("gene programs are already refitted on all genes, as spectra_tpm")

    def save(self, folder: FilePath) -> None:
        """Writes the model, and beside it cNMF's tables with the folder's name as the run's."""
        ranks = [len(self.H)]
        weights, threshold = self.report["gene_weights"], self.outlier_threshold
        _core.check_program_tables(folder, weights, ranks, threshold, len(self.survey.pools) > 1)
        super().save(folder)
        matrices = (self.W, self.H, self.spectra, self.gene_scores)
        W, H, spectra, scores = (Input(matrix).lend(NUMPY) for matrix in matrices)
        _core.save_program_tables(
            folder,
            W,
            H,
            spectra,
            scores,
            self.row_labels or [],
            self.column_labels or [],
            self.gene_indices.tolist(),
            weights,
            threshold,
        )
        if len(self.survey.pools) > 1:
            columns = (column.tolist() for column in self.survey.table.values())
            _core.save_program_scores(folder, list(zip(*columns, strict=True)))

    def annotate(self, adata: Any, key: str = "programs") -> None:
        """Stores the results in an AnnData of the cells that were fitted, or some of them.

        It sets the data frames ``obsm[key + "_usages"]``, ``varm[key + "_gene_scores"]`` and
        ``varm[key + "_spectra_tpm"]``, and ``var[key + "_overdispersed"]``.
        """
        genes = _places(self.column_labels, list(adata.var_names), self.H.shape[1], "gene")
        chosen = np.isin(genes, self.gene_indices)
        cells = self._own_cells(adata, chosen)
        names = [name or f"program {at + 1}" for at, name in enumerate(self._names())]
        frame = type(adata.obs)
        adata.obsm[f"{key}_usages"] = frame(self.usages[cells], adata.obs_names, names)
        adata.varm[f"{key}_gene_scores"] = frame(self.gene_scores.T[genes], adata.var_names, names)
        adata.varm[f"{key}_spectra_tpm"] = frame(self.H.T[genes], adata.var_names, names)
        adata.var[f"{key}_overdispersed"] = chosen

    def _own_cells(self, adata: Any, chosen: NDArray[np.bool_]) -> list[int]:
        advice = "annotate is for the cells that were fitted, and usages_of for others"
        try:
            cells = _places(self.row_labels, list(adata.obs_names), len(self.W), "cell")
        except InvalidInput:
            raise InvalidInput(f"the AnnData has cells that the result lacks; {advice}") from None
        is_named = self.row_labels and not all(map(str.isdecimal, self.row_labels))
        is_fitted = self.survey.source is not None and adata is self.survey.source[0]
        if (is_named and not is_numbering(list(adata.obs_names))) or is_fitted:
            return cells
        # Any cells may have those numbers. Which genes each has counts of outlasts normalising.
        detected = (Input(adata).to_host()[:, chosen] != 0).sum(axis=1)
        if not np.array_equal(detected, np.diff(self.pool.X.indptr)[cells]):
            raise InvalidInput(
                f"the cells have only numbers for names, and their counts differ; {advice}"
            )
        return cells

    def _named(self, genes: list[int]) -> list[str] | list[int]:
        return [self.column_labels[gene] for gene in genes] if self.column_labels else genes


def _shares(W: Array) -> Floats:
    usages = np.asarray(W, np.float64)
    sums = usages.sum(axis=1, keepdims=True)
    shares: Floats = usages / np.where(sums > 0, sums, 1)
    return shares


def _places(own: list[str] | None, wanted: list[str], count: int, noun: str) -> list[int]:
    """Where the programs have each of an AnnData's cells or genes."""
    sources, _ = _core.match_names(own or [], wanted, "the result", noun)
    if not sources and count != len(wanted):
        raise InvalidInput(f"the AnnData has {len(wanted)} {noun}s, but the result has {count}")
    return sources or list(range(count))


def gene_programs(
    data: Any,
    k: int | Iterable[int],
    *,
    n_init: int = _USUAL.restarts,
    n_genes: int = _core.default_program_genes,
    outlier_threshold: float = OUTLIER_THRESHOLD,
    random_state: int | np.random.RandomState | None = None,
    layer: str | None = None,
    checkpoint: FilePath | None = None,
    tol: float = _USUAL.tolerance,
    max_iter: int = _USUAL.max_iterations,
    device: str = "auto",
    n_threads: int | None = None,
    verbose: int = 0,
) -> GenePrograms:
    """Finds gene programs in raw counts, as cNMF does.

    `data` is an AnnData, a matrix of cells × genes, or the path of an .h5ad, a 10x folder or any
    other file that `read` takes. `layer` names the layer that has the counts, or is "raw".
    With several `k`, the result is that of the recommended one, and its `survey` has the others.
    If the threshold leaves too few components, the error's `survey` attribute holds the restarts.
    """
    if not isinstance(k, Integral | Iterable):
        raise InvalidOption(f"k must be a rank or several, such as range(5, 11); got {k!r}")
    ranks = [integer("k", each) for each in (k if isinstance(k, Iterable) else [k])]
    real("outlier_threshold", outlier_threshold)
    V = _counts_of(data, layer)
    running: dict[str, Any] = {
        "tol": tol,
        "max_iter": max_iter,
        "device": device,
        "n_threads": n_threads,
    }
    model = NMF(random_state=random_state, checkpoint=checkpoint, verbose=verbose, **running)
    options = model._options(V, n_init)
    options.init, options.order = _USUAL.init, _USUAL.order
    cells = _core.prepare_counts(V.lend(NUMPY), integer("n_genes", n_genes), options, ALONE)
    tell(cells.notes, stacklevel=3)
    with progress_bar(verbose, "restarts", ALONE) as show:
        scores, found, best, rule, at_edge = _core.survey_programs(
            cells, ranks, options, show, ALONE
        )
    names = V.column_labels
    chosen = names and [names[gene] for gene in cells.genes]
    scaled = from_core(cells.scaled())
    pools = {}
    for (rank, *_), (components, distances, losses, gpu_failure) in zip(scores, found, strict=True):
        warn_about_gpu(gpu_failure)
        pools[rank] = ComponentPool(
            n_components=rank,
            components=components,
            distances=distances,
            losses=losses,
            X=scaled,
            row_labels=V.row_labels,
            column_labels=chosen,
            parameters=running | {"random_state": options.seed},
            like=np.empty(0, np.float32),
        )
    survey = ProgramSurvey(
        best=best,
        rule=rule,
        at_edge=at_edge,
        table=dict(zip(_SCORES, map(np.array, zip(*scores, strict=True)), strict=True)),
        pools=pools,
        gene_means=cells.mean,
        source=(data, layer),
    )
    if at_edge:
        warn_about_edge(best)
    try:
        return survey._draw(V, cells, pools[best], outlier_threshold)
    except Error as error:
        vars(error)["survey"] = survey
        error.add_note("The restarts are kept: call this error's survey.programs(k, threshold).")
        raise

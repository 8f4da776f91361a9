"""Many fits at once: consensus components, and the choice of k."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._apply import Floats, lengths_of, tell
from ._errors import Error, InvalidInput, InvalidOption
from ._estimator import NMF
from ._feedback import progress_bar, warn_about, warn_about_edge, warn_about_gpu
from ._inputs import Input, row_labels_of
from ._options import Parameters, Running, choice, flag, integer, make_options, real, refuse_unknown
from ._pickling import Versioned
from ._processes import ALONE, Processes, together
from ._results import Factorization
from ._spaces import NUMPY, Array, Space, space_of

OUTLIER_THRESHOLD = _core.default_outlier_threshold
RESTARTS = 20

_HOLD_OUTS = {
    "auto": _core.HoldOut.automatic,
    "thinning": _core.HoldOut.thinning,
    "blocks": _core.HoldOut.blocks,
}
_SCORES = ("k", "held_out", "stability", "training_error", "svd_error")


def _prepare(
    X: Any, n_init: int, parameters: Parameters, processes: Processes
) -> tuple[NMF, Space, Input, _core.Options]:
    """These calls read X on the host, though their fits may run on the GPU that it came from."""
    refuse_unknown(parameters, Parameters)
    model = NMF(**parameters)
    if model.init == "custom":
        raise InvalidOption("init='custom' gives one start, and restarts need many")
    V = Input(X, processes=processes)
    options = model._options(V, n_init)
    return model, V.space, V.on_host(), options


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ComponentPool(Versioned):
    """The components of many restarts, from which a consensus can be drawn at any threshold."""

    n_components: int
    components: Floats
    """One row of unit length for each component of each restart; zero if it died."""
    distances: Floats
    """Each row's mean distance to its nearest neighbours. The outlier threshold applies to it."""
    losses: Floats
    """One for each restart."""
    X: Any
    """The matrix, on the host. It is the caller's own unless it was converted or weighted."""
    row_labels: list[str] | None
    column_labels: list[str] | None
    parameters: dict[str, Any]
    like: Array
    """An empty array of the kind in which results are returned."""
    n_processes: int = 1
    """With more than one, X is this process's rows."""
    communicator: Any = None
    idf: Floats | None = None
    """Each term's weight, if X is tf-idf."""

    def consensus(self, outlier_threshold: float = OUTLIER_THRESHOLD) -> "Consensus":
        """Drops outliers, clusters the rest, takes medians and fits W. It runs no restarts."""
        with together(self.communicator) as processes:
            threshold = real("outlier_threshold", outlier_threshold)
            processes.require_same("outlier_threshold", threshold)
            options = self._options()
            W, H, report, agreement = _core.consensus(
                Input(self.X, processes=processes).lend(NUMPY),
                self.n_components,
                self.components,
                self.distances,
                self.losses,
                options,
                threshold,
                processes,
            )
            warn_about(report, options)
        space = space_of(self.like)
        return Consensus(
            W=space.from_numpy(W),
            H=space.from_numpy(H),
            row_labels=self.row_labels,
            column_labels=self.column_labels,
            idf=self.idf,
            document_lengths=None if self.idf is None or not len(W) else lengths_of(self.X),
            report=report.to_dict(options) | self._described(agreement["stability"], threshold),
            outlier_threshold=threshold,
            pool=self,
            **agreement,
        )

    def _described(self, stability: Floats, threshold: float) -> dict[str, Any]:
        """What the report of a consensus has besides the figures of its last solve."""
        options = self._options()
        options.restarts = len(self.losses)
        return {
            "options": options.to_dict(),
            "stability": stability,
            "outlier_threshold": threshold,
        }

    def _options(self) -> _core.Options:
        options = make_options(vars(NMF(**self.parameters)), space_of(self.like))
        options.seed = self.parameters["random_state"]
        options.init = "auto"
        return options

    def __repr__(self) -> str:
        return f"ComponentPool({len(self.losses)} restarts, n_components={self.n_components})"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Consensus(Factorization):
    """The components that restarts agree on, as H's rows of unit length, and W fitted to them."""

    stability: Floats
    """From 0 to 1: the share of restarts that found a component, times their cosine to it."""
    silhouette: float
    clusters: NDArray[np.int64]
    """For each of the pool's components, its row of H, or -1 for an outlier."""
    outlier_threshold: float
    pool: ComponentPool

    def with_threshold(self, outlier_threshold: float) -> "Consensus":
        """The consensus of the same restarts at another threshold."""
        return self.pool.consensus(outlier_threshold)

    def _usual_running(self) -> dict[str, Any]:
        return {k: v for k, v in self.pool.parameters.items() if k in Running.__annotations__}

    def _migrate_from_format_1(self) -> None:
        self.report.update(self.pool._described(self.stability, self.outlier_threshold))

    def refit(self, X: Any) -> Array:
        """H for other columns of the same rows, such as every gene, with W held fixed."""
        if self.pool.n_processes > 1:
            raise InvalidOption(
                "refit needs all the rows, and this consensus holds one process's. Gather X and W, "
                "and call non_negative_factorization(X.T, H=W.T, update_H=False)"
            )
        if self.idf is not None:
            raise InvalidOption(
                "refit cannot weigh other columns by the consensus's tf-idf; weigh X yourself, and "
                "call non_negative_factorization(X.T, H=W.T, update_H=False)"
            )
        rows = row_labels_of(X)
        if rows and self.row_labels and rows != self.row_labels:
            raise InvalidInput("X's rows are not those of the consensus, in the same order")
        model, space, V, _ = _prepare(X, 1, self.pool.parameters, ALONE)  # type: ignore[arg-type]
        options = self.pool._options().after_consensus()
        W = Input(self.W, "W", V.dtype)
        with progress_bar(model.verbose, "refit", ALONE) as show:
            H, report = _core.refit_components(V.lend(NUMPY), W.lend(NUMPY), options, show, ALONE)
        warn_about(report, options)
        return space.from_numpy(H)


def pool_components(
    X: Any, n_components: int, *, n_init: int = RESTARTS, **parameters: Unpack[Parameters]
) -> ComponentPool:
    """Runs the restarts of a consensus. The keywords are those of NMF."""
    with together(parameters.pop("communicator", None)) as processes:
        k = integer("n_components", n_components)
        model, space, V, options = _prepare(X, n_init, parameters, processes)
        V, idf = model._weighted(V)
        with progress_bar(model.verbose, "restarts", processes) as show:
            components, distances, losses, gpu_failure = _core.pool_components(
                V.lend(NUMPY), k, options, show, processes
            )
        warn_about_gpu(gpu_failure)
    return ComponentPool(
        n_components=k,
        components=components,
        distances=distances,
        losses=losses,
        X=V.to_host(),
        row_labels=V.row_labels,
        column_labels=V.column_labels,
        idf=idf,
        parameters={**parameters, "random_state": options.seed, "checkpoint": None},
        like=space.from_numpy(np.empty(0, np.float32)),
        n_processes=processes.size,
        communicator=processes.communicator,
    )


def consensus(
    X: Any,
    n_components: int,
    *,
    n_init: int = RESTARTS,
    outlier_threshold: float = OUTLIER_THRESHOLD,
    **parameters: Unpack[Parameters],
) -> Consensus:
    """The components that `n_init` random restarts agree on (Kotliar et al. 2019).

    The keywords are those of NMF. If the threshold leaves too few components, the error's `pool`
    attribute holds the restarts.
    """
    with together(parameters.get("communicator")):
        real("outlier_threshold", outlier_threshold)
    pool = pool_components(X, n_components, n_init=n_init, **parameters)
    try:
        return pool.consensus(outlier_threshold)
    except Error as error:
        vars(error)["pool"] = pool
        error.add_note("The restarts are kept: call this error's pool.consensus(threshold).")
        raise


def score_lines(table: dict[str, NDArray[Any]]) -> list[str]:
    """A heading, and a line for each k."""
    lines = ["".join(f"{name:>16}" for name in table)[12:]]
    for k, *scores in zip(*table.values(), strict=True):
        lines.append(f"{k:>4}" + "".join(f"{score:>16.7g}" for score in scores))
    return lines


@dataclass(frozen=True, eq=False, kw_only=True)
class RankSurvey(Versioned):
    """Scores for each rank, and the rank that they recommend."""

    best: int
    plateau: tuple[int, int]
    """The first and last ranks around `best` that the held-out data cannot tell from it."""
    at_edge: bool
    """A better rank may lie outside those that were tried."""
    method: str
    """"thinning" or "blocks"."""
    rule: str
    """How `best` was chosen."""
    table: dict[str, NDArray[Any]] = field(repr=False)
    """Columns k, held_out, stability, training_error and svd_error; pandas.DataFrame takes it."""
    by_divergence: bool = False
    """held_out is a KL divergence, and not a relative error."""

    def _migrate_from_format_1(self) -> None:
        vars(self)["by_divergence"] = self.method == "thinning"

    def __str__(self) -> str:
        lines = score_lines(self.table)
        first, last = self.plateau
        lines.append(f"Recommended k: {self.best}, on a plateau from {first} to {last}.")
        return "\n".join([*lines, f"Rule: {self.rule}."])


def select_rank(
    X: Any,
    ranks: Iterable[int],
    *,
    n_init: int = 3,
    method: Literal["auto", "thinning", "blocks"] = "auto",
    **parameters: Unpack[Parameters],
) -> RankSurvey:
    """Recommends a rank by the error on held-out data. The keywords are those of NMF.

    "auto" holds out blocks, and fits counts under KL, so pass them unweighted. "blocks" keeps to
    `beta_loss`, and "thinning" suits only Poisson counts.
    With a communicator, every process passes the whole of X and tries a share of the ranks.
    """
    with together(parameters.get("communicator")) as processes:
        if not isinstance(ranks, Iterable):
            raise InvalidOption(f"ranks must be several ranks, such as range(2, 21); got {ranks!r}")
        wanted = [integer("each of ranks", k) for k in ranks]
        hold_out = choice("method", method, _HOLD_OUTS)
        model, _, V, options = _prepare(X, n_init, parameters, processes)
        processes.require_same("ranks, n_init or method", (wanted, options.restarts, method))
        if flag("tfidf", model.tfidf):
            matrix, hold_out, notes = _core.prepare_tfidf_survey(V.lend(NUMPY), hold_out)
            V = V.replaced_by(matrix)
            tell(notes, stacklevel=3)
        with progress_bar(model.verbose, "ranks", processes) as show:
            survey = _core.select_rank(V.lend(NUMPY), wanted, options, hold_out, show, processes)
        warn_about_gpu(survey.gpu_failure)
        if survey.at_edge:
            warn_about_edge(survey.best)
    return RankSurvey(
        best=survey.best,
        plateau=(survey.plateau_first, survey.plateau_last),
        at_edge=survey.at_edge,
        method=survey.method.name,
        by_divergence=survey.by_divergence,
        rule=survey.rule,
        table={name: np.array([getattr(s, name) for s in survey.scores]) for name in _SCORES},
    )

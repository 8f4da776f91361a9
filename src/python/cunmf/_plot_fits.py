"""Plots of how fits went: convergence, the choice of k, and the agreement of restarts."""

from typing import Unpack

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import euclidean_distances

from ._errors import InvalidInput, InvalidOption
from ._plot_canvas import COLUMN, Where, canvas, name_ticks
from ._plot_source import REST, Look, Source, open_source, parts_of
from ._programs import ProgramSurvey
from ._survey import Consensus, RankSurvey

_MOST_POOLED = 800


def convergence(source: Source, *, ax: Where = None) -> Figure:
    """The loss at each iteration, and how far that was above the last."""
    report = open_source(source).report
    history = np.asarray(report.get("history", []), float)
    if history.size < 2:
        raise InvalidInput("this result has no history: a transform keeps only its last loss")
    with canvas(ax, 2.1, 2, 2) as page:
        loss, excess = page.panels
        loss.plot(history)
        loss.set_title(f"{history.size - 1} iterations: {report['stop_reason']}")
        loss.set_ylabel("Loss")
        if history.min() > 0 and history.max() > 100 * history.min():
            loss.set_yscale("log")
        above = history - history.min()
        if above.any():
            excess.semilogy(np.where(above > 0, above, np.nan))
        excess.set_title("What was still to gain")
        excess.set(ylabel="Loss above the least reached", xlim=loss.get_xlim())
        for panel in page.panels:
            panel.set_xlabel("Iteration")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return page.figure


def _program_ranks(survey: ProgramSurvey, ax: Where) -> Figure:
    table = survey.table
    with canvas(ax, 2.0, 2, 2) as page:
        stability, error = page.panels
        stability.plot(table["k"], table["silhouette"], "o-", label="Silhouette")
        stability.plot(table["k"], table["least_stability"], "s-", label="Least stable program")
        stability.set(ylabel="Stability", ylim=(0, 1.05))
        stability.legend(frameon=False)
        edge = ", at the edge" if survey.at_edge else ""
        stability.set_title(f"Recommended k: {survey.best}{edge}", color="C3")
        error.plot(table["k"], table["error"], "o-")
        error.set(ylabel="Squared error")
        for panel in page.panels:
            panel.axvline(survey.best, color="C3", linewidth=1)
            panel.set_xlabel("Rank k")
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return page.figure


def ranks(survey: RankSurvey | ProgramSurvey, *, ax: Where = None) -> Figure:
    """Error and stability at each rank, from `select_rank` or the `survey` of gene programs."""
    if isinstance(survey, ProgramSurvey):
        return _program_ranks(survey, ax)
    if not isinstance(survey, RankSurvey):
        raise InvalidOption(f"this plot needs a survey of ranks; got {type(survey).__name__}")
    table = survey.table
    with canvas(ax, 2.0, 3, 3) as page:
        held_out, stability, training = page.panels
        measure = "divergence" if survey.by_divergence else "relative error"
        held_out.plot(table["k"], table["held_out"], "o-")
        held_out.set(ylabel=f"Held-out {measure}")
        stability.plot(table["k"], table["stability"], "o-")
        stability.set(ylabel="Stability (1: restarts agree)", ylim=(0, 1.05))
        if np.isnan(table["stability"]).all():
            stability.text(0.5, 0.5, "needs n_init ≥ 2", ha="center", transform=stability.transAxes)
        training.plot(table["k"], table["training_error"], "o-", label="NMF")
        training.plot(table["k"], table["svd_error"], "--", color="0.3", label="SVD's bound")
        training.set(ylabel="Relative error in training")
        training.legend(frameon=False)
        first, last = survey.plateau
        edge = ", at the edge" if survey.at_edge else ""
        held_out.set_title(f"Recommended k: {survey.best}{edge}", color="C3")
        stability.set_title(f"Grey: the plateau, {first} to {last}")
        for panel in page.panels:
            panel.axvline(survey.best, color="C3", linewidth=1)
            panel.axvspan(first - 0.3, last + 0.3, color="0.92", zorder=0)
            panel.set(xlabel="Rank k", xlim=held_out.get_xlim())
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return page.figure


def _require_consensus(result: object) -> None:
    if not isinstance(result, Consensus):
        raise InvalidOption(
            f"this plot needs the result of `consensus`, with its pool; got {type(result).__name__}"
        )


def distances(result: Consensus, *, ax: Where = None) -> Figure:
    """How far each restart's components lie from their neighbours, to choose a threshold by."""
    _require_consensus(result)
    with canvas(ax, 2.1, width=COLUMN) as page:
        (panel,) = page.panels
        reach = 1.05 * max(result.pool.distances.max(), result.outlier_threshold, 1e-3)
        panel.hist(result.pool.distances, bins=50, range=(0, reach))
        panel.axvline(result.outlier_threshold, color="C3", linewidth=1)
        dropped = np.count_nonzero(result.clusters < 0)
        panel.set_title(
            f"Threshold {result.outlier_threshold:g} drops {dropped} of {result.clusters.size}",
            loc="left",
        )
        panel.set(xlabel="Mean distance to the nearest neighbours", ylabel="Pooled components")
        panel.yaxis.set_major_locator(MaxNLocator(integer=True))
    return page.figure


def clustergram(result: Consensus, *, ax: Where = None, **look: Unpack[Look]) -> Figure:
    """The distance between each two pooled components, by cluster, with the outliers last.

    Restarts that agree make dark squares on the diagonal. A large pool is thinned evenly.
    """
    _require_consensus(result)
    parts = parts_of(result, look, heaviest_first=False)
    keys = [(part.place, part.title(), part.color) for part in parts]
    if look.get("components") is None:
        keys.append((-1, "Outliers", REST))
    tightest_first = np.argsort(result.pool.distances, kind="stable")
    blocks = [tightest_first[result.clusters[tightest_first] == place] for place, _, _ in keys]
    step = -(-sum(map(len, blocks)) // _MOST_POOLED)
    blocks = [block[::step] for block in blocks]
    apart = euclidean_distances(result.pool.components[np.concatenate(blocks)])
    size = len(apart)
    strip = 0.03 * size
    with canvas(ax, 3.3, width=4.6) as page:
        (panel,) = page.panels
        extent = (0, size, size, 0)
        image = panel.imshow(apart, "viridis", vmin=0, interpolation="nearest", extent=extent)
        middles, titles, start = [], [], 0
        for block, (_, title, color) in zip(blocks, keys, strict=True):
            if block.size:
                panel.bar(start, -0.8 * strip, block.size, -0.2 * strip, align="edge", color=color)
                panel.barh(start, -0.8 * strip, block.size, -0.2 * strip, align="edge", color=color)
                middles.append(start + block.size / 2)
                titles.append(title)
            start += block.size
        panel.set(xlim=(-strip, size), ylim=(size, -strip), xticks=[])
        panel.set_xlabel(f"Components of {len(result.pool.losses)} restarts")
        panel.spines[:].set_visible(False)
        every = -(-len(titles) // 30)
        name_ticks(panel.yaxis, middles[::every], titles[::every])
        panel.figure.colorbar(image, ax=panel, label="Euclidean distance", shrink=0.6)
    return page.figure

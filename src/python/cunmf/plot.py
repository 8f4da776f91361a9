"""Pictures of a result. Each function returns a matplotlib Figure.

A source is a fitted NMF, a result folder, or what `load` or `consensus` returns. Components are
numbered by their place in H, from 1, and panels come heaviest first, as `cunmf topics` has them.
"""

import math
import os
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InvalidInput, InvalidOption
from ._estimator import NMF
from ._files import load
from ._results import Canonical, Factorization, FilePath, TermLabels
from ._survey import Consensus, RankSurvey

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter
except ImportError as error:
    raise ImportError("cunmf.plot needs matplotlib: pip install matplotlib") from error

__all__ = ["convergence", "distances", "images", "proportions", "ranks", "spectra", "top_terms"]

Source: TypeAlias = NMF | Factorization | FilePath

_LONGEST_LABEL = 28
_MOST_NAMED_ROWS = 40


def _open(source: Source, X: Any = None) -> Factorization:
    """The result, with documents as rows."""
    if isinstance(source, NMF):
        return source._result(X)
    if X is not None:
        raise InvalidOption("X goes with an estimator; a stored result has its own W")
    if isinstance(source, str | os.PathLike):
        source = load(source)
    if not isinstance(source, Factorization):
        raise InvalidOption(f"expected an NMF, a result or its folder; got {type(source).__name__}")
    return source.by_documents()


def _titles(form: Canonical) -> list[str]:
    shares = form.weights / (form.weights.sum() or 1)
    return [f"{place + 1} ({shares[place]:.0%})" for place in form.order]


def _colour(component: int) -> str:
    return f"C{component % 10}"


def _short(label: str) -> str:
    # No font draws these, and an SVG file that holds one is not well formed.
    label = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", label)
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def _caption(figure: Figure, text: str) -> None:
    figure.supxlabel(text, fontsize="medium", wrap=True)


def _name_rows(axes: Axes, positions: ArrayLike, labels: Sequence[str]) -> None:
    # A label with dollar signs is text, not mathematics.
    axes.set_yticks(positions, [_short(label) for label in labels], parse_math=False)
    axes.tick_params(axis="y", length=0)


def _figure(
    count: int, width: float, height: float, most_columns: int = 5, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """`count` panels of this size in inches, in rows that are as even as they can be."""
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    size = (columns * width + 0.4, rows * height + 0.5)
    figure, grid = plt.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False, **shared
    )
    panels: list[Axes] = list(grid.flat)
    for unused in panels[count:]:
        unused.remove()
    for panel in panels[:count]:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels[:count]


def top_terms(source: Source, labels: TermLabels | None = None, count: int = 10) -> Figure:
    """The largest terms of each topic. `labels` names the terms, where the source does not."""
    result = _open(source)
    form = result.canonical()
    by_place = result.top_terms(count, labels)
    tops = [by_place[place] for place in form.order]
    longest = max(1, *map(len, tops))
    figure, panels = _figure(len(tops), 2.5, 0.7 + 0.2 * longest)
    for c, (panel, top, title) in enumerate(zip(panels, tops, _titles(form), strict=True)):
        panel.barh(range(len(top)), [share for _, share in top], color=_colour(c))
        _name_rows(panel, range(len(top)), [name for name, _ in top])
        panel.set_ylim(longest - 0.4, -0.6)
        panel.set_title(f"Topic {title}" + ("" if top else ": dead"), loc="left")
        panel.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        panel.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    _caption(figure, "Bars: a term's share of its topic. Brackets: the topic's share of the whole.")
    return figure


def _by_leading_component(shares: NDArray[np.float64]) -> NDArray[np.intp]:
    largest = shares.max(axis=1)
    leader = np.where(largest > 0, shares.argmax(axis=1), shares.shape[1])  # empty rows go last
    return np.lexsort((-largest, leader))


def proportions(source: Source, X: Any = None, groups: ArrayLike | None = None) -> Figure:
    """How each document divides among the components, as a map with a row for each.

    An estimator keeps no W, so it needs the documents X. `groups`, one label a document, keeps
    each group together. Otherwise documents are sorted by their largest component.
    """
    if isinstance(source, NMF) and X is None:
        raise InvalidOption("an estimator keeps no W; call proportions(model, X)")
    result = _open(source, X)
    shares = result.proportions()
    rows, k = shares.shape
    order = _by_leading_component(shares)
    ticks: Any = None
    if groups is not None:
        names, group, sizes = np.unique(
            np.asarray(groups, str), return_inverse=True, return_counts=True
        )
        if group.shape != (rows,):
            raise InvalidInput(f"there are {group.size} group labels for {rows} documents")
        order = order[np.argsort(group[order], kind="stable")]
        ticks = (np.cumsum(sizes) - (sizes + 1) / 2, list(names))
    elif result.row_labels and rows <= _MOST_NAMED_ROWS:
        ticks = (range(rows), [result.row_labels[row] for row in order])

    figure, (panel,) = _figure(1, min(4.5 + 0.3 * k, 16), 7)
    # Left to matplotlib, many rows would be sampled, or the columns blurred together.
    picture = _averaged_rows(shares[order], 600)
    extent = (0.5, k + 0.5, rows - 0.5, -0.5)
    image = panel.imshow(
        picture, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent
    )
    if ticks:
        _name_rows(panel, *ticks)
    else:
        panel.set_ylabel("Documents, sorted by their largest component")
    if groups is not None:
        panel.hlines(np.cumsum(sizes)[:-1] - 0.5, 0.5, k + 0.5, color="0.3", linewidth=0.6)
    panel.set_xticks(range(1, k + 1, math.ceil(k / 40)))
    panel.set_xlabel("Component")
    figure.colorbar(image, label="Share of the document", format=PercentFormatter(1), shrink=0.6)
    return figure


def _averaged_rows(values: NDArray[np.float64], most: int) -> NDArray[np.float64]:
    if len(values) <= most:
        return values
    # Cuts are spread evenly, so that a row stays level with its group's label.
    blocks = np.split(values, np.arange(1, most) * len(values) // most)
    return np.array([block.mean(axis=0) for block in blocks])


def convergence(source: Source) -> Figure:
    """The loss at each iteration, and how far that was above the last."""
    report = _open(source).report
    history = np.asarray(report.get("history", []), float)
    if history.size < 2:
        raise InvalidInput("this result has no history: a transform keeps only its last loss")
    figure, (loss, excess) = _figure(2, 4.4, 3.2, sharex=True)
    loss.plot(history)
    loss.set_title(f"{history.size - 1} iterations: {report['stop_reason']}", loc="left")
    loss.set_ylabel("Loss")
    if history.min() > 0 and history.max() > 100 * history.min():
        loss.set_yscale("log")
    above = history - history.min()
    if above.any():
        excess.semilogy(np.where(above > 0, above, np.nan))
    excess.set_title("What was still to gain", loc="left")
    excess.set_ylabel("Loss above the least reached")
    for panel in (loss, excess):
        panel.set_xlabel("Iteration")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def ranks(survey: RankSurvey) -> Figure:
    """Held-out error, stability and training error at each rank, from `select_rank`."""
    table = survey.table
    figure, panels = _figure(3, 3.8, 3.2, sharex=True)
    held_out, stability, training = panels
    measure = "divergence" if survey.by_divergence else "relative error"
    held_out.plot(table["k"], table["held_out"], "o-")
    held_out.set_title(f"Held-out {measure} (lower is better)", loc="left")
    stability.plot(table["k"], table["stability"], "o-")
    stability.set_title("Stability (1: restarts agree)", loc="left")
    stability.set_ylim(0, 1.05)
    if np.isnan(table["stability"]).all():
        stability.text(0.5, 0.5, "needs n_init ≥ 2", ha="center", transform=stability.transAxes)
    training.plot(table["k"], table["training_error"], "o-", label="NMF")
    training.plot(table["k"], table["svd_error"], "--", color="0.3", label="SVD's bound")
    training.set_title("Relative error in training", loc="left")
    training.legend(frameon=False)
    first, last = survey.plateau
    best = f"recommended: {survey.best}" + (", at the edge" if survey.at_edge else "")
    for panel in panels:
        line = panel.axvline(survey.best, color="C3", linewidth=1, label=best)
        band = panel.axvspan(first - 0.3, last + 0.3, color="0.92", zorder=0, label="plateau")
        panel.set_xlabel("Rank k")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(handles=[line, band], loc="outside lower center", ncols=2, frameon=False)
    return figure


def distances(result: Consensus) -> Figure:
    """How far each restart's components lie from their neighbours, to choose a threshold by."""
    figure, (panel,) = _figure(1, 5.5, 3.2)
    reach = 1.05 * max(result.pool.distances.max(), result.outlier_threshold, 1e-3)
    panel.hist(result.pool.distances, bins=50, range=(0, reach))
    panel.axvline(result.outlier_threshold, color="C3", linewidth=1)
    dropped = np.count_nonzero(result.clusters < 0)
    panel.set_title(
        f"Threshold {result.outlier_threshold:g} drops {dropped} of {result.clusters.size}",
        loc="left",
    )
    panel.set_xlabel("Mean distance to the nearest neighbours")
    panel.set_ylabel("Pooled components")
    panel.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def images(source: Source, shape: tuple[int, int], X: Any = None) -> Figure:
    """Each component as an image of this height and width.

    The image is a row of H if H has that many columns, and otherwise a column of W, for which an
    estimator needs X.
    """
    form = _open(source, X).canonical()
    height, width = shape
    fitting = [p for p in (form.column_profiles, form.row_profiles) if p.shape[1] == height * width]
    if not fitting:
        raise InvalidInput(
            f"an image of {height} x {width} has {height * width} pixels, but a component has "
            f"{form.column_profiles.shape[1]} entries"
        )
    k = len(form.weights)
    side = 1.4 if k > 6 else 2.4
    tall = side * min(max(height / width, 0.3), 3) + 0.3
    figure, panels = _figure(k, side, tall, most_columns=max(6, math.ceil(1.3 * math.sqrt(k))))
    for panel, profile, title in zip(panels, fitting[0][form.order], _titles(form), strict=True):
        panel.imshow(profile.reshape(shape), "gray_r", vmin=0)
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color="0.7")
        panel.set_title(title, fontsize="medium")
    _caption(figure, "Darker is more. Brackets: the component's share of the whole.")
    return figure


def spectra(source: Source, x: ArrayLike | None = None, xlabel: str = "Column") -> Figure:
    """Each row of H as a curve that sums to one. `x` places the columns, as wavelengths do."""
    form = _open(source).canonical()
    k, length = form.column_profiles.shape
    positions = np.arange(length) if x is None else np.asarray(x)
    if positions.shape != (length,):
        raise InvalidInput(f"x has {positions.size} positions for {length} columns")
    figure, panels = _figure(k, 3.6, 2.1, most_columns=2 if k <= 4 else 4)
    for c, (panel, title) in enumerate(zip(panels, _titles(form), strict=True)):
        panel.plot(positions, form.column_profiles[form.order[c]], color=_colour(c))
        panel.set_ylim(bottom=0)
        panel.set_title(f"Component {title}", loc="left")
    figure.supxlabel(xlabel, parse_math=False)
    figure.supylabel("Share of the component")
    return figure

"""Plots with a panel for each component."""

import math
import textwrap
from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ._errors import InvalidInput
from ._names import TermLabels
from ._plot_canvas import LETTER, PAGE, Where, canvas, name_ticks, shown
from ._plot_source import Look, Part, Source, nouns_of, open_source, parts_of
from ._results import RankingName


def _set_title(panel: Axes, part: Part, noun: str, letters: int, **style: Any) -> None:
    title = f"{part.title(noun)} ({part.share:.0%})" + ("" if part.share else ": dead")
    panel.set_title(textwrap.fill(title, letters), parse_math=False, **style)


def top_terms(
    source: Source,
    labels: TermLabels | None = None,
    count: int = 10,
    *,
    by: RankingName = "distinctiveness",
    ax: Where = None,
    **look: Unpack[Look],
) -> Figure:
    """The top terms of each topic. `labels` names the terms, where the source does not."""
    result = open_source(source)
    parts = parts_of(result, look)
    noun = nouns_of(result).topic
    by_place = result.top_terms(count, labels, by=by)
    tops = [by_place[part.place] for part in parts]
    longest = max(1, *map(len, tops))
    # A panel needs room for its bars, and for its longest label.
    letters = max((len(shown(name)) for top in tops for name, _ in top), default=0)
    columns = min(len(parts), int(PAGE / (0.7 + LETTER * letters)), 5)
    width = min(PAGE, columns * (1.5 + LETTER * letters))
    with canvas(ax, 0.5 + 0.125 * longest, len(parts), columns, width) as page:
        for panel, top, part in zip(page.panels, tops, parts, strict=True):
            panel.barh(range(len(top)), [share for _, share in top], color=part.color)
            name_ticks(panel.yaxis, range(len(top)), [name for name, _ in top])
            panel.set_ylim(longest - 0.4, -0.6)
            _set_title(panel, part, noun.title(), int(width / columns / 0.075), loc="right")
            panel.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
            panel.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        page.caption(f"Share of the {noun}")
    return page.figure


def images(
    source: Source, shape: tuple[int, int], X: Any = None, *, ax: Where = None, **look: Unpack[Look]
) -> Figure:
    """Each component as an image of this height and width, in grey unless it is given a colour.

    The image is a row of H if H has that many columns, and otherwise a column of W, for which an
    estimator needs X.
    """
    result = open_source(source, X)
    form = result.canonical()
    height, width = shape
    fitting = [p for p in (form.column_profiles, form.row_profiles) if p.shape[1] == height * width]
    if not fitting:
        raise InvalidInput(
            f"an image of {height} x {width} has {height * width} pixels, but a component has "
            f"{form.column_profiles.shape[1]} entries"
        )
    parts = parts_of(result, look)
    columns = min(len(parts), max(6, math.ceil(1.3 * math.sqrt(len(parts)))))
    side = min(PAGE / columns, 1.75)
    tall = side * min(max(height / width, 0.3), 3) + 0.2
    with canvas(ax, tall, len(parts), columns, columns * side) as page:
        for panel, part in zip(page.panels, parts, strict=True):
            darkest = "black" if look.get("colors") is None else part.color
            shades = LinearSegmentedColormap.from_list("shades", ["white", darkest])
            panel.imshow(fitting[0][part.place].reshape(shape), shades, vmin=0)
            panel.set(xticks=[], yticks=[])
            panel.spines[:].set(visible=True, color="0.7")
            _set_title(panel, part, "", max(int(side / 0.07), 10), fontsize="medium")
    return page.figure


def spectra(
    source: Source,
    x: ArrayLike | None = None,
    xlabel: str = "Column",
    *,
    ax: Where = None,
    **look: Unpack[Look],
) -> Figure:
    """Each row of H as a curve that sums to one. `x` places the columns, as wavelengths do."""
    result = open_source(source)
    profiles = result.canonical().column_profiles
    length = profiles.shape[1]
    positions = np.arange(length) if x is None else np.asarray(x)
    if positions.shape != (length,):
        raise InvalidInput(f"x has {positions.size} positions for {length} columns")
    parts = parts_of(result, look)
    columns = min(len(parts), 2 if len(parts) <= 4 else 3)
    with canvas(ax, 1.5, len(parts), columns, min(PAGE, columns * PAGE / 2)) as page:
        for panel, part in zip(page.panels, parts, strict=True):
            panel.plot(positions, profiles[part.place], color=part.color)
            panel.set_ylim(bottom=0)
            _set_title(panel, part, "Component", 28, loc="left")
        page.caption(shown(xlabel, 100), "Share of the component")
    return page.figure

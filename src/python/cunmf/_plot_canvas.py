"""Where a plot is drawn: in a new figure that suits a page, or on the caller's axes."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from ._errors import InvalidOption

Where: TypeAlias = Axes | Sequence[Axes] | NDArray[Any] | None

PAGE = 7.0
"""Inches across both columns of a journal's page."""
COLUMN = 3.4
FONT = 7
LETTER = 0.058
"""Inches that a letter of that size takes, or a little more."""

_STYLE: dict[Any, Any] = {
    "font.size": FONT,
    "axes.titlesize": FONT + 1,
    "axes.labelsize": FONT,
    "figure.labelsize": FONT,
    "legend.fontsize": FONT,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
}
_LONGEST_LABEL = 28


def shown(label: str, longest: int = _LONGEST_LABEL) -> str:
    # No font draws these, and an SVG file that holds one is not well formed.
    label = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", label)
    return label if len(label) <= longest else label[: longest - 1] + "…"


def name_ticks(axis: Axis, positions: ArrayLike, labels: Sequence[str], **style: Any) -> None:
    # A label with dollar signs is text, not mathematics.
    axis.set_ticks(positions, [shown(label) for label in labels], parse_math=False, **style)
    axis.set_tick_params(length=0)


@dataclass(frozen=True)
class Canvas:
    figure: Figure
    panels: list[Axes]
    is_ours: bool

    def caption(self, x: str, y: str = "") -> None:
        """What the panels' axes mean: once for our own figure, and otherwise on each."""
        if self.is_ours:
            self.figure.supxlabel(x, parse_math=False)
            if y:
                self.figure.supylabel(y)
            return
        for panel in self.panels:
            panel.set_xlabel(x, parse_math=False)
            panel.set_ylabel(y)


def _given_panels(ax: Where, count: int, rows: int, columns: int) -> list[Axes]:
    panels = list(np.asarray(ax, object).flat)
    if not all(isinstance(panel, Axes) for panel in panels):
        raise InvalidOption(f"ax must be matplotlib axes; got {type(ax).__name__}")
    if len(panels) >= count:
        return panels[:count]
    place = panels[0].get_subplotspec() if len(panels) == 1 else None
    if place is None:
        raise InvalidOption(
            f"this plot has {count} panels; give that many axes, or one subplot to divide"
        )
    figure = panels[0].figure
    panels[0].remove()
    grid = place.subgridspec(rows, columns)
    return [figure.add_subplot(grid[at]) for at in range(count)]


@contextmanager
def canvas(
    ax: Where, height: float, count: int = 1, most_columns: int = 1, width: float = PAGE
) -> Iterator[Canvas]:
    """`count` panels, in rows that are as even as they can be.

    In a new figure each row is `height` inches high, and all columns together are `width` wide.
    """
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    if ax is not None:
        panels = _given_panels(ax, count, rows, columns)
        figure: Any = panels[0].figure
        while not isinstance(figure, Figure):  # a subfigure cannot be saved
            figure = figure.figure
        yield Canvas(figure, panels, is_ours=False)
        return
    with plt.rc_context(_STYLE):
        figure = plt.figure(figsize=(width, rows * height + 0.25), dpi=150, layout="constrained")
        grid = figure.add_gridspec(rows, columns)
        panels = [figure.add_subplot(grid[at]) for at in range(count)]
        for panel in panels:
            panel.spines[["top", "right"]].set_visible(False)
        yield Canvas(figure, panels, is_ours=True)
        # Ticks are made again when the figure is drawn, after this style has ended.
        for panel in figure.axes:
            panel.tick_params(which="both", labelsize=FONT, width=0.6)

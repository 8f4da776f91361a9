"""Plots of how documents divide among the components."""

import math
from typing import Any, NamedTuple, Unpack

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._apply import Floats
from ._errors import InvalidInput
from ._inputs import Input, as_text, is_numbering
from ._plot_canvas import COLUMN, FONT, LETTER, PAGE, Where, canvas, name_ticks, shown
from ._plot_source import REST, Look, Source, nouns_of, open_documents, parts_of
from ._results import Factorization
from ._spaces import NUMPY

_MOST_NAMED_ROWS = 40
_MOST_GROUPS = 200
_MOST_COUNTED_GROUPS = 16
# Left to matplotlib, more documents would be sampled, or blurred together.
_MOST_BANDS = 600


class _Groups(NamedTuple):
    names: list[str]
    of_document: NDArray[np.intp]
    sizes: NDArray[np.intp]


def _in_documents_order(labels: Any, values: NDArray[Any], names: list[str] | None) -> NDArray[Any]:
    """A pandas Series goes by its index, where that and the documents both have names."""
    index = as_text(labels.index) if hasattr(labels, "iloc") else None
    if not index or not names or is_numbering(index):
        return values
    sources, _ = _core.match_names(index, names, "groups", "document")
    return values[sources] if sources else values


def _groups(labels: ArrayLike, documents: int, row_labels: list[str] | None = None) -> _Groups:
    """Sorted as numbers if they are numbers, and in their own order if they are categories."""
    values = _in_documents_order(labels, np.asarray(labels), as_text(row_labels))
    if values.shape != (documents,):
        raise InvalidInput(f"there are {values.size} group labels for {documents} documents")
    if values.dtype.kind not in "biuf":
        values = values.astype(str)
    found, group = np.unique(values, return_inverse=True)
    if len(found) > _MOST_GROUPS:
        raise InvalidInput(f"there are {len(found)} groups, and a plot has room for {_MOST_GROUPS}")
    names = list(map(str, found))
    categories = getattr(getattr(labels, "dtype", None), "categories", ())
    rank = {str(category): at for at, category in enumerate(categories)}
    order = np.argsort([rank.get(name, len(rank)) for name in names], kind="stable")
    group = np.argsort(order)[group]
    return _Groups([names[at] for at in order], group, np.bincount(group))


def _mapped(
    shares: Floats, most_bands: int, groups: _Groups | None = None
) -> tuple[NDArray[np.int64], Floats]:
    numbers = [] if groups is None else groups.of_document.tolist()
    return _core.map_proportions(Input(shares).lend(NUMPY), most_bands, numbers)


def _layers(result: Factorization, look: Look) -> tuple[Floats, list[tuple[str, Any]]]:
    """The chosen columns and then the sum of any others, with each one's label and colour."""
    shares, parts = result.proportions(), parts_of(result, look, heaviest_first=False)
    places = [part.place for part in parts]
    keys = [(part.title(nouns_of(result).topic.title()), part.color) for part in parts]
    if len(parts) == shares.shape[1]:
        return shares[:, places], keys
    rest = np.delete(shares, places, axis=1).sum(axis=1)
    return np.column_stack([shares[:, places], rest]), [*keys, ("The others", REST)]


def _add_legend(panel: Axes, keys: list[tuple[str, Any]], most_rows: int) -> None:
    legend = panel.legend(
        [Patch(color=color) for _, color in keys],
        [""] * len(keys),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=math.ceil(len(keys) / most_rows),
        frameon=False,
        handlelength=0.8,
        borderpad=0,
        labelspacing=0.3,
        columnspacing=1,
    )
    # Given to the legend, a name that begins with an underscore would be left out.
    for text, (label, _) in zip(legend.get_texts(), keys, strict=True):
        text.set(text=label, parse_math=False)


def _slant(panel: Axes, labels: list[str]) -> dict[str, Any]:
    """The style of tick labels that share the panel's width, less a key's, in the current font."""
    inches_each = 0.8 * panel.get_window_extent().width / panel.figure.dpi / len(labels)
    points = FontProperties(size=rcParams["xtick.labelsize"]).get_size_in_points()
    letters_each = inches_each / (LETTER * points / FONT)
    if max(len(shown(label)) for label in labels) < letters_each:
        return {}
    angle, side = (40, "top") if letters_each > 3 else (90, "center")
    return {"rotation": angle, "rotation_mode": "anchor", "ha": "right", "va": side}


def proportions(
    source: Source,
    X: Any = None,
    groups: ArrayLike | None = None,
    *,
    ax: Where = None,
    **look: Unpack[Look],
) -> Figure:
    """How each document divides among the components, as a map with a row for each.

    An estimator keeps no W, so it needs the documents X. `groups`, one label a document, keeps
    each group together. Otherwise documents are sorted by their largest component.
    """
    result = open_documents(source, X)
    noun = nouns_of(result).document
    parts = parts_of(result, look, heaviest_first=False)
    shares = result.proportions()[:, [part.place for part in parts]]
    rows, k = shares.shape
    grouped = None if groups is None else _groups(groups, rows, result.row_labels)
    order, picture = _mapped(shares, _MOST_BANDS, grouped)
    with canvas(ax, 4.5, width=min(COLUMN + 0.15 * k, PAGE)) as page:
        (panel,) = page.panels
        extent = (0.5, k + 0.5, rows - 0.5, -0.5)
        image = panel.imshow(
            picture, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent
        )
        if grouped:
            ends = np.cumsum(grouped.sizes)
            name_ticks(panel.yaxis, ends - (grouped.sizes + 1) / 2, grouped.names)
            panel.hlines(ends[:-1] - 0.5, 0.5, k + 0.5, color="0.3", linewidth=0.5)
        elif result.row_labels and rows <= _MOST_NAMED_ROWS:
            name_ticks(panel.yaxis, range(rows), [str(result.row_labels[row]) for row in order])
        else:
            panel.set_ylabel(f"{noun.title()}s, sorted by their largest component")
        step = math.ceil(k / 40)
        titles = [part.title() for part in parts[::step]]
        name_ticks(panel.xaxis, range(1, k + 1, step), titles, **_slant(panel, titles))
        panel.set_xlabel("Component")
        if look.get("colors") is not None:
            for label, part in zip(panel.get_xticklabels(), parts[::step], strict=True):
                label.set_color(part.color)
        panel.figure.colorbar(
            image, ax=panel, label=f"Share of the {noun}", format=PercentFormatter(1), shrink=0.6
        )
    return page.figure


def stacked(
    source: Source,
    X: Any = None,
    groups: ArrayLike | None = None,
    *,
    ax: Where = None,
    **look: Unpack[Look],
) -> Figure:
    """Each document as a column of stacked proportions, in a block of one width for each group.

    Within a group, documents are sorted by their largest component. An estimator needs X.
    """
    result = open_documents(source, X)
    noun = nouns_of(result).document
    shares, keys = _layers(result, look)
    grouped = _groups(
        np.zeros(len(shares)) if groups is None else groups, len(shares), result.row_labels
    )
    count = len(grouped.names)
    gap = 0.03 if count > 1 else 0
    with canvas(ax, 1.9 if groups is None else 2.5) as page:
        (panel,) = page.panels
        for at in range(count):
            _, bands = _mapped(shares[grouped.of_document == at], max(_MOST_BANDS // count, 20))
            edges = np.linspace(at + gap, at + 1 - gap, len(bands) + 1)
            tops = np.cumsum(bands, axis=1)
            # Each layer reaches down to zero, behind those below it, so no seam shows between them.
            for top, (_, color) in zip(tops.T[::-1], keys[::-1], strict=True):
                panel.stairs(top, edges, fill=True, color=color, linewidth=0)
        panel.set(xlim=(0, count), ylim=(0, 1), ylabel=f"Share of the {noun}")
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        if groups is None:
            panel.set(xticks=[], xlabel=f"{noun.title()}s, sorted by their largest component")
        else:
            slant = _slant(panel, grouped.names)
            name_ticks(panel.xaxis, np.arange(count) + 0.5, grouped.names, **slant)
            # The blocks are equally wide, however few documents they stand for.
            for at, size in enumerate(grouped.sizes if count <= _MOST_COUNTED_GROUPS else []):
                panel.text(at + 0.5, 1.01, f"{size:,}", ha="center", va="bottom", fontsize="small")
        _add_legend(panel, keys, 13)
    return page.figure


def group_means(
    source: Source, X: Any = None, *, groups: ArrayLike, ax: Where = None, **look: Unpack[Look]
) -> Figure:
    """Each group as one bar of its documents' mean proportions. Empty documents do not count."""
    result = open_documents(source, X)
    noun = nouns_of(result).document
    shares, keys = _layers(result, look)
    grouped = _groups(groups, len(shares), result.row_labels)
    totals = np.column_stack([np.bincount(grouped.of_document, column) for column in shares.T])
    means = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
    count = len(means)
    height = max(0.5 + 0.17 * count, 1.6)
    with canvas(ax, height) as page:
        (panel,) = page.panels
        lefts = np.cumsum(means, axis=1) - means
        for widths, left, (_, color) in zip(means.T, lefts.T, keys, strict=True):
            panel.barh(range(count), widths, left=left, color=color)
        name_ticks(panel.yaxis, range(count), grouped.names)
        panel.set(xlim=(0, 1), ylim=(count - 0.5, -0.5), xlabel=f"Mean share of a {noun}")
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        _add_legend(panel, keys, int((height - 0.2) / 0.13))
    return page.figure

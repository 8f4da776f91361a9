"""The plot that only gene programs have."""

from typing import Unpack

import numpy as np
from matplotlib.figure import Figure

from ._errors import InvalidOption
from ._plot_canvas import Where, canvas, name_ticks
from ._plot_source import Look, parts_of
from ._programs import GenePrograms


def markers(
    programs: GenePrograms, count: int = 5, *, ax: Where = None, **look: Unpack[Look]
) -> Figure:
    """A map of gene scores, with a row for each program and columns for each one's `top_genes`."""
    if not isinstance(programs, GenePrograms):
        raise InvalidOption(
            f"this plot needs the result of `gene_programs`; got {type(programs).__name__}"
        )
    parts = parts_of(programs, look, heaviest_first=False)
    places = [part.place for part in parts]
    genes = list(dict.fromkeys(gene for place in places for gene in programs._top(place, count)))
    scores = programs.gene_scores[places]
    # A rarely used program has larger coefficients.
    scores = scores[:, genes] / np.maximum(scores.max(axis=1, keepdims=True), 1e-300)
    with canvas(ax, 0.8 + 0.16 * len(parts)) as page:
        (panel,) = page.panels
        image = panel.imshow(
            scores, "RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest"
        )
        name_ticks(
            panel.xaxis, range(len(genes)), list(map(str, programs._named(genes))), rotation=90
        )
        name_ticks(panel.yaxis, range(len(parts)), [part.title("Program") for part in parts])
        for label, part in zip(panel.get_yticklabels(), parts, strict=True):
            label.set_color(part.color)
        panel.figure.colorbar(image, ax=panel, label="Relative score", pad=0.02, aspect=12)
    return page.figure

"""Pictures of a result. Each function returns a matplotlib Figure that fits the width of a page.

A source is a fitted NMF, a pipeline that has one, a result folder, or what `load` or `consensus`
returns. Components are numbered by their place in H, from 1. These keywords are shared:

ax
    Where to draw, in your own fonts. A plot of several panels takes that many axes, or divides one.
components
    Those to show, in this order, by number or name. By default all are shown.
names, colors
    A mapping from numbers or names, or a list with an item for each of `components` or else of all.
    A component has the same colour in every plot.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("cunmf.plot needs matplotlib: pip install matplotlib") from error

from ._plot_components import images, spectra, top_terms
from ._plot_documents import group_means, proportions, stacked
from ._plot_fits import clustergram, convergence, distances, ranks
from ._plot_programs import markers

__all__ = [
    "clustergram",
    "convergence",
    "distances",
    "group_means",
    "images",
    "markers",
    "proportions",
    "ranks",
    "spectra",
    "stacked",
    "top_terms",
]

"""What a plot shows: a result from any source, and its components' order, names and colours."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypedDict

import matplotlib
from matplotlib.colors import is_color_like
from sklearn.pipeline import Pipeline

from . import _core
from ._errors import InvalidOption
from ._estimator import NMF
from ._files import load
from ._inputs import as_text, row_labels_of
from ._names import Component, Names, by_place, place_of, renamed
from ._options import refuse_unknown
from ._plot_canvas import shown
from ._results import Factorization, FilePath

Source: TypeAlias = NMF | Pipeline | Factorization | FilePath

# Neighbours in a map are shades of one hue, so each map is dealt out. Grey is kept for "the rest".
_PALETTE = [
    matplotlib.colormaps[name](at)
    for name, step in (("tab20", 2), ("tab20b", 4))
    for first in range(step)
    for at in range(first, 20, step)
    if name != "tab20" or at not in (14, 15)
]
REST = "0.85"


class Look(TypedDict, total=False):
    components: Iterable[Component] | Component | None
    names: Names | None
    colors: Any


class Part(NamedTuple):
    """A component as it is shown."""

    place: int
    name: str
    share: float
    color: Any

    def title(self, noun: str = "") -> str:
        return shown(self.name) or f"{noun} {self.place + 1}".lstrip()


def _from_pipeline(pipeline: Pipeline, X: Any) -> Factorization:
    at, step = next((at, step) for at, (_, step) in enumerate(pipeline.steps) if _has_nmf(step))
    before = pipeline[:at]
    result = open_source(step, before.transform(X) if at and X is not None else X)
    if X is not None and result.row_labels is None:
        result = replace(result, row_labels=row_labels_of(X))
    if at and result.column_labels is None:
        try:
            return replace(result, column_labels=as_text(before.get_feature_names_out()))
        except AttributeError:  # a step does not name its columns
            pass
    return result


def _has_nmf(source: object) -> bool:
    if isinstance(source, Pipeline):
        return any(_has_nmf(step) for _, step in source.steps)
    return isinstance(source, NMF)


def open_source(source: Source, X: Any = None) -> Factorization:
    """The result, with documents as rows."""
    if isinstance(source, NMF):
        return source._result(X)
    if _has_nmf(source):
        return _from_pipeline(source, X)
    if isinstance(source, str | os.PathLike):
        source = load(source)
    if not isinstance(source, Factorization):
        raise InvalidOption(
            "expected a cunmf.NMF, a pipeline that has one, a result or its folder; got "
            + type(source).__name__
        )
    if X is not None:
        raise InvalidOption("X goes with an estimator; a stored result has its own W")
    return source.by_documents()


class Nouns(NamedTuple):
    document: str
    topic: str


def nouns_of(result: Factorization) -> Nouns:
    return (
        Nouns("cell", "program") if "gene_weights" in result.report else Nouns("document", "topic")
    )


def open_documents(source: Source, X: Any) -> Factorization:
    if X is None and _has_nmf(source):
        raise InvalidOption("an estimator keeps no W; pass the documents as X")
    return open_source(source, X)


def parts_of(result: Factorization, look: Look, *, heaviest_first: bool = True) -> list[Part]:
    refuse_unknown(look, Look)
    topics = result._topics()
    own_names = result._names()
    chosen = []
    if (components := look.get("components")) is not None:
        if isinstance(components, str) or not isinstance(components, Iterable):
            components = [components]
        chosen = [place_of(component, own_names) for component in components]
        if not chosen or len(set(chosen)) < len(chosen):
            raise InvalidOption("components must name at least one, and none twice")
    names = own_names
    if (given := look.get("names")) is not None:
        names = renamed(own_names, given, chosen) or [""] * len(topics)
    colors: dict[int, Any] = dict(zip(range(len(topics)), itertools.cycle(_PALETTE)))
    if is_color_like(wanted := look.get("colors")):
        colors = dict.fromkeys(colors, wanted)
    elif wanted is not None:
        known = [new or own for new, own in zip(names, own_names, strict=True)]
        colors |= by_place("colors", wanted, known, chosen)
    order = chosen or (_core.heaviest_first(topics) if heaviest_first else range(len(topics)))
    return [Part(place, names[place], topics[place].share, colors[place]) for place in order]

"""A finished factorization, and the form in which it can be read."""

import os
from collections.abc import Iterable, Mapping, MappingView, Set
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._apply import AbsentName, Floats, conform, proportions_of, solve_w
from ._errors import InvalidInput
from ._inputs import Input, as_text
from ._options import Running, integer, make_options, refuse_unknown
from ._pickling import Versioned
from ._processes import together
from ._spaces import NUMPY, Array

FilePath = str | os.PathLike[str]
TermLabels = Iterable[object] | Mapping[Any, Any]
Terms = list[tuple[str, float]]


@dataclass(frozen=True, eq=False)
class Canonical(Versioned):
    """WH as the sum over c of weights[c] * outer(row_profiles[c], column_profiles[c]).

    Component c is column c of W and row c of H. Unlike those, this form has no arbitrary scale.
    """

    weights: Floats
    """Each component's part of the sum of WH."""
    order: NDArray[np.int64]
    """The components, heaviest first."""
    column_profiles: Floats = field(repr=False)
    """H's rows, each summing to one."""
    row_profiles: Floats = field(repr=False)
    """W's columns as rows, each summing to one."""
    row_proportions: Floats = field(repr=False)
    """How each row of WH divides among the components."""
    column_proportions: Floats = field(repr=False)
    """The same for each column."""

    def _migrate_from_format_1(self) -> None:
        # Then, every array had its components heaviest first.
        places = np.argsort(self.order)
        for name in ("weights", "column_profiles", "row_profiles"):
            vars(self)[name] = vars(self)[name][places]
        for name in ("row_proportions", "column_proportions"):
            vars(self)[name] = vars(self)[name][:, places]


def canonical(W: Array, H: Array) -> Canonical:
    """The canonical form of two factors, in NumPy arrays."""
    components = Input(H, "H")
    activations = Input(W, "W", components.dtype)
    return Canonical(**_core.canonical(activations.lend(NUMPY), components.lend(NUMPY)))


def _names_by_position(labels: TermLabels, count: int) -> list[str]:
    if isinstance(labels, str | Set) and not isinstance(labels, MappingView):
        raise InvalidInput("labels must be in the columns' order, or map each term to its column")
    names: list[Any] = list(labels)
    if len(names) != count:
        raise InvalidInput(f"there are {len(names)} labels for {count} terms")
    if not isinstance(labels, Mapping):
        return list(map(str, names))
    # Either scikit-learn's vocabulary_, from a term to its column, or the reverse.
    values = list(labels.values())
    for terms, places in (names, values), (values, names):
        if all(isinstance(at, Integral) for at in places) and set(places) == set(range(count)):
            return [str(terms[i]) for i in np.argsort(places)]
    raise InvalidInput(
        f"a mapping of labels must pair each term with a column from 0 to {count - 1}"
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Factorization(Versioned):
    """W and H, with their labels, weighting and objective, so that they can be applied again."""

    W: Array
    H: Array
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None
    component_labels: list[str] | None = None
    """The names that fixed components came with, and "" for the others."""
    documents: Literal["rows", "columns"] = "rows"
    """The axis that holds the documents, or samples. The other holds the terms, or features."""
    idf: Floats | None = None
    """Each term's weight, if the fit was of tf-idf."""
    sources: tuple[FilePath, ...] = ()
    """The files that it was made from, which the cunmf command will not write over."""
    report: dict[str, Any] = field(default_factory=dict)
    """As in fit.json: "loss", "relative_error", "history", "iterations", "options", ..."""

    def canonical(self) -> Canonical:
        return canonical(self.W, self.H)

    def by_documents(self) -> "Factorization":
        """The same result with documents as rows."""
        if self.documents == "rows":
            return self
        options = self.report.get("options", {})
        options = options | _core.Options.from_dict(options).transposed().to_dict()
        turned = {"prior_w": "prior_h", "prior_h": "prior_w"}
        report = {turned.get(key, key): value for key, value in self.report.items()}
        return Factorization(
            W=self.H.T,
            H=self.W.T,
            row_labels=self.column_labels,
            column_labels=self.row_labels,
            component_labels=self.component_labels,
            idf=self.idf,
            sources=self.sources,
            report=report | {"options": options | {"documents": "rows"}},
        )

    def transform(
        self, X: Any, *, absent: AbsentName = "error", **running: Unpack[Running]
    ) -> Array:
        """Solves for new documents, with the fit's loss, penalties, prior and tf-idf weights.

        X has its documents along the same axis as the fit had, and the result has a row for each.
        Terms are matched by name. If X lacks some, ``absent="shared"`` solves on the others alone,
        and ``absent="zero"`` counts them as zeros. The other keywords are those of NMF.
        """
        with together(running.get("communicator")) as processes:
            refuse_unknown(running, Running)
            parameters = self._usual_running() | running
            upright = self.by_documents()
            V = Input(X, processes=processes)
            if self.documents == "columns":
                V = V.transposed()
            options = _core.transform_options(upright.report, make_options(parameters, V.home))
            H = Input(upright.H, "H", V.dtype)
            V, H = conform(V, H, as_text(upright.column_labels), self.idf, absent, "the model")
            return solve_w(V, H, options, parameters.get("verbose"))[0]

    def _usual_running(self) -> dict[str, Any]:
        return {}

    def proportions(
        self, X: Any = None, *, absent: AbsentName = "error", **running: Unpack[Running]
    ) -> Floats:
        """How each of X's documents, or else of the fit's own, divides among the components."""
        upright = self.by_documents()
        W = upright.W if X is None else self.transform(X, absent=absent, **running)
        return proportions_of(W, upright.H)

    def save(self, folder: FilePath) -> None:
        """Writes a result folder, which `load`, C++ and the cunmf command can all apply."""
        H = Input(self.H, "H")
        _core.save(
            folder,
            Input(self.W, "W", H.dtype).lend(NUMPY),
            H.lend(NUMPY),
            as_text(self.row_labels) or [],
            as_text(self.column_labels) or [],
            as_text(self.component_labels) or [],
            self.documents == "columns",
            self.idf,
            self.sources,
            self.report,
        )

    def top_terms(self, count: int = 10, labels: TermLabels | None = None) -> list[Terms]:
        """For each component, its largest terms and their shares of it.

        Terms are named by `labels`, or by the result's own, or by their positions from 0. `labels`
        is in the terms' order, or is a mapping such as a vectorizer's ``vocabulary_``.
        """
        upright = self.by_documents()
        profiles = upright.canonical().column_profiles
        length = profiles.shape[1]
        if labels is None:
            labels = upright.column_labels or range(length)
        names = _names_by_position(labels, length)
        tops = _core.top_entries(profiles, integer("count", count))
        return [
            [(names[term], float(profile[term])) for term in top]
            for profile, top in zip(profiles, tops, strict=True)
        ]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(W {tuple(self.W.shape)}, H {tuple(self.H.shape)})"

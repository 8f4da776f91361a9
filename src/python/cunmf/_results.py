"""A finished factorization, and the form in which it can be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InvalidInput
from ._inputs import Input
from ._options import integer
from ._pickling import Versioned
from ._spaces import NUMPY, Array

Floats = NDArray[np.float64]
Terms = list[tuple[str, float]]


@dataclass(frozen=True, eq=False)
class Canonical(Versioned):
    """WH as the sum over c of weights[c] * outer(row_profiles[c], column_profiles[c]).

    Components come heaviest first. Unlike W and H, this form has no arbitrary scale or order.
    """

    weights: Floats
    """Each component's part of the sum of WH."""
    order: NDArray[np.int64]
    """Each component's place in W and H."""
    column_profiles: Floats = field(repr=False)
    """H's rows, each summing to one."""
    row_profiles: Floats = field(repr=False)
    """W's columns as rows, each summing to one."""
    row_proportions: Floats = field(repr=False)
    """How each row of WH divides among the components."""
    column_proportions: Floats = field(repr=False)
    """The same for each column."""


def canonical(W: Array, H: Array) -> Canonical:
    """The canonical form of two factors, in NumPy arrays."""
    components = Input(H, "H")
    activations = Input(W, "W", components.dtype)
    return Canonical(**_core.canonical(activations.lend(NUMPY), components.lend(NUMPY)))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Factorization(Versioned):
    """W and H, with their labels and what is known of the fit."""

    W: Array
    H: Array
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None
    documents: Literal["rows", "columns"] = "rows"
    """The axis that holds the documents, or samples. The other holds the terms, or features."""
    idf: Floats | None = None
    """Each term's weight, if the fit was of tf-idf."""
    report: dict[str, Any] = field(default_factory=dict)
    """As in fit.json: "loss", "relative_error", "history", "iterations", "stop_reason", ..."""

    def canonical(self) -> Canonical:
        return canonical(self.W, self.H)

    def by_documents(self) -> "Factorization":
        """The same result with documents as rows."""
        if self.documents == "rows":
            return self
        return Factorization(
            W=self.H.T,
            H=self.W.T,
            row_labels=self.column_labels,
            column_labels=self.row_labels,
            idf=self.idf,
            report=self.report,
        )

    def top_terms(self, count: int = 10, labels: Iterable[str] | None = None) -> list[Terms]:
        """For each component, its largest terms and their shares of it.

        Terms are named by `labels`, or by the result's own, or by their positions from 0.
        """
        upright = self.by_documents()
        form = upright.canonical()
        length = form.column_profiles.shape[1]
        names = list(
            map(str, (upright.column_labels or range(length)) if labels is None else labels)
        )
        if len(names) != length:
            raise InvalidInput(f"there are {len(names)} labels for {length} terms")
        tops = _core.top_entries(form.column_profiles, integer("count", count))
        return [
            [(names[term], float(form.column_profiles[rank, term])) for term in tops[rank]]
            for rank in np.argsort(form.order)
        ]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(W {tuple(self.W.shape)}, H {tuple(self.H.shape)})"

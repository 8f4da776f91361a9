"""A finished factorization, and the form in which it can be read."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._apply import AbsentName, Floats, conform, proportions_of, solve_w
from ._inputs import Input, as_text
from ._names import Names, TermLabels, names_by_position, renamed
from ._options import Running, choice, integer, make_options, refuse_unknown
from ._pickling import Versioned
from ._processes import together
from ._spaces import NUMPY, Array

FilePath = str | os.PathLike[str]
Terms = list[tuple[str, float]]
RankingName = Literal["distinctiveness", "weight"]

_RANKINGS = {value.name: value for value in _core.Ranking}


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


def _labels_or_positions(labels: list[str] | None, count: int) -> list[str]:
    return names_by_position(as_text(labels) or range(count), count)


def _named(entries: list[_core.Entry], names: list[str]) -> Terms:
    return [(names[entry.position], entry.share) for entry in entries]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Factorization(Versioned):
    """W and H, with their labels, weighting and objective, so that they can be applied again."""

    W: Array
    H: Array
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None
    component_labels: list[str] | None = None
    """The components' names, with "" for one that has none."""
    documents: Literal["rows", "columns"] = "rows"
    """The axis that holds the documents, or samples. The other holds the terms, or features."""
    idf: Floats | None = None
    """Each term's weight, if the fit was of tf-idf."""
    document_lengths: Floats | None = None
    """How many terms each document has, which tf-idf hides from W."""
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
            document_lengths=self.document_lengths,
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
            terms, weights = as_text(upright.column_labels), self.report.get("gene_weights")
            V, H = conform(V, H, terms, self.idf, absent, "the model", weights)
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
        self._in_core().save(folder)

    def _in_core(self) -> _core.Model:
        H = Input(self.H, "H")
        return _core.Model(
            Input(self.W, "W", H.dtype).lend(NUMPY),
            H.lend(NUMPY),
            as_text(self.row_labels) or [],
            as_text(self.column_labels) or [],
            as_text(self.component_labels) or [],
            self.documents == "columns",
            self.idf,
            self.document_lengths,
            self.sources,
            self.report,
        )

    def with_names(self, names: Names) -> Self:
        """The same result with names for its components, which `save`, pickles and plots keep.

        `names` has one for each, or maps some components' numbers, from 1, to names. "" is none.
        """
        return replace(self, component_labels=renamed(self._names(), names))

    def _names(self) -> list[str]:
        return as_text(self.component_labels) or [""] * self.H.shape[0]

    def _with_terms(self, labels: TermLabels | None) -> "Factorization":
        """With documents as rows, and these labels for the terms, if any are given."""
        upright = self.by_documents()
        if labels is None:
            return upright
        return replace(upright, column_labels=names_by_position(labels, upright.H.shape[1]))

    def _topics(
        self, terms: int = 0, documents: int = 0, by: object = "distinctiveness"
    ) -> list[_core.Topic]:
        upright = self.by_documents()
        H = Input(upright.H, "H")
        W = Input(upright.W, "W", H.dtype)
        lengths = self.document_lengths
        if lengths is not None and len(lengths) != W.shape[0]:  # W has been replaced
            lengths = None
        ranking = choice("by", by, _RANKINGS)
        return _core.topics(W.lend(NUMPY), H.lend(NUMPY), terms, documents, ranking, lengths)

    def top_terms(
        self,
        count: int = 10,
        labels: TermLabels | None = None,
        *,
        by: RankingName = "distinctiveness",
    ) -> list[Terms]:
        """For each component, the terms that set it apart, or its largest, and their shares of it.

        Terms are named by `labels`, or by the result's own, or by their positions from 0. `labels`
        is in the terms' order, or is a mapping such as a vectorizer's ``vocabulary_``.
        """
        upright = self._with_terms(labels)
        names = _labels_or_positions(upright.column_labels, upright.H.shape[1])
        return [_named(t.terms, names) for t in self._topics(integer("count", count), by=by)]

    def top_documents(self, count: int = 5) -> list[Terms]:
        """For each component, the documents that best stand for it, and its share of each.

        Documents are named by their labels, or by their positions from 0.
        """
        upright = self.by_documents()
        names = _labels_or_positions(upright.row_labels, upright.W.shape[0])
        return [_named(t.documents, names) for t in self._topics(0, integer("count", count))]

    def coherence(self, X: Any, count: int = 10, *, by: RankingName = "distinctiveness") -> Floats:
        """For each component, how often its top terms meet in X's documents: NPMI, from -1 to 1.

        X has its documents along the same axis as the fit had. Terms are matched by name.
        """
        return self._coherence(self._topics(integer("count", count, 2), by=by), X)

    def _coherence(self, topics: list[_core.Topic], X: Any) -> Floats:
        upright = self.by_documents()
        V = Input(X) if self.documents == "rows" else Input(X).transposed()
        H = Input(upright.H, "H", V.dtype)
        V, _ = conform(V, H, as_text(upright.column_labels), None, "zero", "the model")
        return _core.coherence(topics, V.lend(NUMPY))

    def save_report(
        self,
        file: FilePath,
        X: Any = None,
        *,
        labels: TermLabels | None = None,
        count: int = 10,
        examples: int = 5,
        by: RankingName = "distinctiveness",
    ) -> None:
        """Writes one HTML page, with `count` terms and `examples` documents for each component.

        With X, it also gives each component's coherence there.
        """
        topics = self._topics(integer("count", count), integer("examples", examples, 0), by)
        coherence = [] if X is None else self._coherence(topics, X).tolist()
        self._with_terms(labels)._in_core().save_report(topics, file, coherence)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(W {tuple(self.W.shape)}, H {tuple(self.H.shape)})"

"""The steps that every kind of model shares: weighting, matching by name, and solving for W."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InvalidInput
from ._feedback import progress_bar, warn_about
from ._inputs import Input, is_numbering
from ._options import choice
from ._spaces import NUMPY, Array

Floats = NDArray[np.float64]
AbsentName = Literal["error", "shared", "zero"]

_ABSENT = {value.name: value for value in _core.Absent}


def tell(notes: Iterable[str], stacklevel: int = 4) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=stacklevel)


def weigh_by_tfidf(V: Input) -> tuple[Input, Floats]:
    """The weighted matrix, on the host, and the terms' weights."""
    with V.naming_negatives():
        matrix, idf = _core.tfidf(V.lend(NUMPY), V.processes)
    return V.replaced_by(matrix), idf


def conform(
    V: Input,
    H: Input,
    terms: list[str] | None,
    idf: Floats | None,
    absent: object,
    owner: str,
    gene_weights: Sequence[float] | None = None,
) -> tuple[Input, Input]:
    """V with a model's terms and weights, and the columns of H that go with it.

    Where nothing has to change they are not copied, and so stay on their device.
    """
    what_if_absent = choice("absent", absent, _ABSENT)
    names = None if terms is None else V.column_labels
    if names is None or names == terms:
        if V.shape[1] != H.shape[1]:
            raise InvalidInput(
                f"X has {V.shape[1]} features, but {owner} is expecting {H.shape[1]} features as "
                "input"
            )
        if names is None and terms is not None and not is_numbering(terms):
            tell(
                [f"X does not have valid feature names, but {owner} was fitted with feature names"]
            )
        names = terms = None
    weights = None if gene_weights is None else np.asarray(gene_weights, float)
    if names is not None or idf is not None or weights is not None:
        with V.naming_negatives():
            matrix, components, notes = _core.conform(
                V.lend(NUMPY), names or [], H.lend(NUMPY), terms or [], idf, weights, what_if_absent
            )
        tell(notes)
        V, H = V.replaced_by(matrix), Input(components)
    V.require_same_columns()
    return V, H


def in_order_of(V: Input, factor: Input, name: str) -> Input:
    """A starting W with its rows in V's order, or other components with their columns so."""
    given = factor.row_labels if name == "W" else factor.column_labels
    wanted = given and (V.row_labels if name == "W" else V.column_labels)
    if not given or not wanted:
        return factor
    sources, notes = _core.match_names(given, wanted, name, "row" if name == "W" else "column")
    tell(notes)
    if not sources:
        return factor
    values: Any = factor.to_host()
    return factor.replaced_by(values[sources] if name == "W" else values[:, sources])


def solve_w(
    V: Input, H: Input, options: _core.Options, verbose: object
) -> tuple[Array, _core.Report]:
    W, w_view = V.output((V.shape[0], H.shape[0]))
    with V.naming_negatives(), progress_bar(verbose, "transform", V.processes) as show:
        report = _core.transform(V.lend(V.home), H.lend(V.home), w_view, options, show, V.processes)
    warn_about(report, options)
    return W, report


def proportions_of(W: Array, H: Array) -> Floats:
    if W.shape[0] == 0:  # a process may have no rows
        return np.empty(tuple(W.shape))
    components = Input(H, "H")
    return _core.proportions(Input(W, "W", components.dtype).lend(NUMPY), components.lend(NUMPY))


def lengths_of(X: Any) -> Floats:
    """How many terms each of X's rows has."""
    return _core.document_lengths(Input(X).lend(NUMPY))

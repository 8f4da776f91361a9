"""The ways in which a caller names terms, and picks and names components."""

from collections.abc import Iterable, Mapping, MappingView, Sequence, Set
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._errors import InvalidInput, InvalidOption

TermLabels: TypeAlias = Iterable[object] | Mapping[Any, Any]
Component: TypeAlias = int | str
"""A component's number, from 1 as in every plot and table, or its name."""
Names: TypeAlias = Iterable[str] | Mapping[Any, str]


def names_by_position(labels: TermLabels, count: int) -> list[str]:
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


def place_of(component: object, names: Sequence[str]) -> int:
    """Its row of H. `names` has one entry for each component."""
    if isinstance(component, Integral) and 1 <= int(component) <= len(names):
        return int(component) - 1
    if isinstance(component, str) and component and names.count(component) == 1:
        return names.index(component)
    raise InvalidOption(
        f"there is no one component {component!r}; give its number, from 1 to {len(names)}, or its "
        "name"
    )


def by_place(
    what: str, given: Any, names: Sequence[str], chosen: Sequence[int] = ()
) -> dict[int, Any]:
    """From a mapping of components, or a list with an item for each of `chosen` or else of all."""
    if isinstance(given, Mapping):
        return {place_of(component, names): value for component, value in given.items()}
    if isinstance(given, str | Set) or not isinstance(given, Iterable):
        raise InvalidOption(f"{what} must be a list, or a mapping from components' numbers")
    values = list(given)
    for places in chosen, range(len(names)):
        if values and len(values) == len(places):
            return dict(zip(places, values, strict=True))
    raise InvalidOption(f"there are {len(values)} {what} for {len(names)} components")


def renamed(names: Sequence[str], given: Names, chosen: Sequence[int] = ()) -> list[str] | None:
    changes = by_place("names", given, names, chosen)
    for name in changes.values():
        if not isinstance(name, str):
            raise InvalidOption(f"a name must be text, or '' for none; got {name!r}")
    return _core.renamed(list(names), len(names), list(changes.items())) or None

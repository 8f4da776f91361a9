"""Pickles that open in every later release, and on a machine with no GPU or MPI."""

import copy
from typing import Any, Self

from ._errors import InvalidInput
from ._spaces import on_host

FORMAT = 2
_KEY = "_cunmf_format"


class Versioned:
    """Pickles its attributes with a format number, its arrays as NumPy's, and no communicator."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # A pickle names the class by its module, and only the public one is sure to stay.
        if cls.__module__.startswith("cunmf._"):
            cls.__module__ = "cunmf"

    def __getstate__(self) -> dict[str, Any]:
        state = {name: on_host(value) for name, value in vars(self).items()}
        state.pop("communicator", None)
        return state | {_KEY: FORMAT}

    # A copy that lost its communicator, as a pickle does, would quietly fit the local rows alone.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        for name in vars(self).keys() - {"communicator"}:
            vars(twin)[name] = copy.deepcopy(vars(self)[name], memo)
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state)
        version = attributes.pop(_KEY)
        if version > FORMAT:
            raise InvalidInput(
                f"this {type(self).__name__} was pickled in format {version}, and this release "
                f"reads up to {FORMAT}; upgrade cunmf"
            )
        vars(self).update(attributes)
        if version == 1:
            self._migrate_from_format_1()

    def _migrate_from_format_1(self) -> None:
        """For a class whose attributes have changed since."""

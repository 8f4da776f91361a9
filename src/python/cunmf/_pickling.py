"""Pickles that open in every later release, and on a machine with no GPU."""

from typing import Any

from ._errors import InvalidInput
from ._spaces import on_host

FORMAT = 1
_KEY = "_cunmf_format"


class Versioned:
    """Pickles its attributes with a format number, and its arrays as NumPy's."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # A pickle names the class by its module, and only the public one is sure to stay.
        if cls.__module__.startswith("cunmf._"):
            cls.__module__ = "cunmf"

    def __getstate__(self) -> dict[str, Any]:
        return {name: on_host(value) for name, value in vars(self).items()} | {_KEY: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state)
        version = attributes.pop(_KEY)
        if version > FORMAT:
            raise InvalidInput(
                f"this {type(self).__name__} was pickled in format {version}, and this release "
                f"reads up to {FORMAT}; upgrade cunmf"
            )
        vars(self).update(attributes)

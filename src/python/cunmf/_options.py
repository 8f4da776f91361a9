"""scikit-learn's parameters as the library's options. Messages use the Python names."""

import math
import os
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, TypeVar

import numpy as np

from . import _core
from ._errors import InvalidOption
from ._processes import Processes
from ._spaces import HOST, LendingSpace, Space

T = TypeVar("T")

DEFAULTS = _core.Options()

InitName = Literal["random", "nndsvd", "nndsvda", "nndsvdar", "custom"]
SolverName = Literal["auto", "mu", "cd"]
LossName = Literal["frobenius", "kullback-leibler", "itakura-saito"]
OrderName = Literal["w-first", "h-first"]
MissingName = Literal["error", "ignore", "ignore-absent"]


class Running(TypedDict, total=False):
    """The parameters of NMF that say how and where to solve, and so are no part of a model."""

    solver: SolverName
    tol: float
    max_iter: int
    verbose: int
    device: str
    n_threads: int | None
    missing: MissingName
    allow_tf32: bool
    communicator: Any


class Parameters(Running, total=False):
    """The parameters of NMF that every function takes as keywords."""

    init: InitName | None
    beta_loss: LossName | float
    random_state: int | np.random.RandomState | None
    alpha_W: float
    alpha_H: float | Literal["same"]
    l1_ratio: float
    shuffle: bool
    tfidf: bool
    order: OrderName
    epsilon: float
    strict: bool
    checkpoint: str | os.PathLike[str] | None


_LOSSES = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}
_DEVICES = {name: name for name in ("auto", "cpu", "cuda", "reference")}
_MOST = 2**31 - 1


def choice(name: str, value: object, table: Mapping[Any, T]) -> T:
    if (value is None or isinstance(value, str)) and value in table:
        return table[value]
    raise InvalidOption(f"{name} must be one of {', '.join(map(repr, table))}; got {value!r}")


def integer(name: str, value: object, least: int = 1, most: int = _MOST) -> int:
    if isinstance(value, (int, Integral)) and least <= int(value) <= most:
        return int(value)
    raise InvalidOption(f"{name} must be an integer from {least} to {most}; got {value!r}")


def real(name: str, value: object, least: float = 0, most: float = math.inf) -> float:
    if isinstance(value, (float, Real)) and math.isfinite(value) and least <= float(value) <= most:
        return float(value)
    raise InvalidOption(f"{name} must be a finite number from {least} to {most}; got {value!r}")


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InvalidOption(f"{name} must be True or False; got {value!r}")


def refuse_unknown(given: Iterable[str], known: type) -> None:
    if unknown := set(given).difference(known.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def beta_of(beta_loss: object) -> float:
    if isinstance(beta_loss, str):
        return choice("beta_loss", beta_loss, _LOSSES)
    return real("beta_loss", beta_loss, -math.inf)


def threads_of(n_threads: object) -> int:
    return 0 if n_threads in (None, -1) else integer("n_threads", n_threads)


def _own_seed(random_state: object, init: object) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_MOST))
    if random_state is not None:
        return integer("random_state", random_state, 0, 2**64 - 1)
    # Whoever asks for a random start without a seed wants a new one each time. NumPy's global
    # generator is the host program's, so it is not drawn from.
    return secrets.randbits(32) if init in ("random", "nndsvdar") else DEFAULTS.seed


def seed_of(random_state: object, init: object, processes: Processes) -> int:
    """A seed that is drawn is the first process's."""
    own = _own_seed(random_state, init)
    first = processes.first("seed", own)
    if isinstance(random_state, Integral) and own != first:
        raise InvalidOption(f"random_state is {own}, but process 0 has the seed {first}")
    return first


def _set_device(options: _core.Options, device: object, space: Space) -> None:
    options.gpu, options.stream = space.gpu, space.stream
    numbered = re.fullmatch(r"cuda:(\d{1,4})", str(device))
    options.device = choice("device", "cuda" if numbered else str(device), _DEVICES)
    if numbered:
        options.gpu = int(numbered[1])
    if space.gpu not in (HOST, options.gpu):
        raise InvalidOption(f"device is {device!r}, but X is on cuda:{space.gpu}")
    if space.gpu != HOST and isinstance(space, LendingSpace):
        options.use_allocator(_core.Allocator(space))


def _parser(
    keyword: str, name: str, choices: list[str], least: float, most: float
) -> Callable[[Any], object]:
    """For a row of the library's table of options. scikit-learn writes a few in its own way."""
    default = getattr(DEFAULTS, name)
    named: dict[str | None, str] = {each: each for each in choices}
    if name == "init":
        automatic = named.pop("auto")
        named = {None: automatic, **named, "custom": automatic}
    if named:
        return partial(choice, keyword, table=named)
    if name in ("beta", "threads"):
        return beta_of if name == "beta" else threads_of
    if isinstance(default, bool):
        return partial(flag, keyword)
    if isinstance(default, int):
        return partial(integer, keyword)
    return partial(real, keyword, least=least, most=most)


def _usual(name: str) -> object:
    """The keyword's value that asks for the library's default."""
    return None if name in ("init", "threads") else getattr(DEFAULTS, name)


_FIELDS = [(row[0], row[1], _usual(row[1]), _parser(*row)) for row in _core.keyword_fields()]


def make_options(parameters: Mapping[str, Any], space: Space) -> _core.Options:
    """The options for one fit, with no seed, that reads a matrix in `space`.

    A parameter that is left out keeps its default.
    """
    options = _core.Options()
    for keyword, name, usual, parse in _FIELDS:
        value = parameters.get(keyword, usual)
        if keyword == "alpha_H" and isinstance(value, str) and value == "same":
            value = options.alpha_w
        # Most are as usual, and checking them would be a good part of one row's transform.
        if type(value) is not type(usual) or value != usual:
            setattr(options, name, parse(value))
    _set_device(options, parameters.get("device", "auto"), space)
    options.choose_what_is_implied(False)
    return options

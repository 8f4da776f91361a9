"""scikit-learn's parameters as the library's options. Messages use the Python names."""

import math
import re
import secrets
from collections.abc import Mapping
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
MissingName = Literal["error", "ignore", "ignore-absent"]


class Parameters(TypedDict, total=False):
    """The parameters of NMF that every function takes as keywords."""

    init: InitName | None
    solver: SolverName
    beta_loss: LossName | float
    tol: float
    max_iter: int
    random_state: int | np.random.RandomState | None
    alpha_W: float
    alpha_H: float | Literal["same"]
    l1_ratio: float
    verbose: int
    shuffle: bool
    device: str
    n_threads: int | None
    missing: MissingName
    allow_tf32: bool
    communicator: Any


_SOLVERS = {"auto": _core.Solver.automatic, "mu": _core.Solver.mu, "cd": _core.Solver.cd}
_LOSSES = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}
_INITS = {
    None: _core.Init.automatic,
    "random": _core.Init.random,
    "nndsvd": _core.Init.nndsvd,
    "nndsvda": _core.Init.nndsvda,
    "nndsvdar": _core.Init.nndsvdar,
    "custom": _core.Init.automatic,
}
_DEVICES = {
    "auto": _core.Device.automatic,
    "cpu": _core.Device.cpu,
    "cuda": _core.Device.cuda,
    "reference": _core.Device.reference,
}
_MISSING = {
    "error": _core.Missing.error,
    "ignore": _core.Missing.ignore,
    "ignore-absent": _core.Missing.ignore_absent,
}
_MOST = 2**31 - 1


def choice(name: str, value: object, table: Mapping[Any, T]) -> T:
    if (value is None or isinstance(value, str)) and value in table:
        return table[value]
    raise InvalidOption(f"{name} must be one of {', '.join(map(repr, table))}; got {value!r}")


def integer(name: str, value: object, least: int = 1, most: int = _MOST) -> int:
    if isinstance(value, Integral) and least <= int(value) <= most:
        return int(value)
    raise InvalidOption(f"{name} must be an integer from {least} to {most}; got {value!r}")


def real(name: str, value: object, least: float = 0, most: float = math.inf) -> float:
    if isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most:
        return float(value)
    raise InvalidOption(f"{name} must be a finite number from {least} to {most}; got {value!r}")


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InvalidOption(f"{name} must be True or False; got {value!r}")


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
    first = processes.gather("seed", own)[0]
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


def make_options(parameters: Mapping[str, Any], space: Space) -> _core.Options:
    """The options for one fit, with no seed, that reads a matrix in `space`."""
    options = _core.Options()
    options.solver = choice("solver", parameters["solver"], _SOLVERS)
    options.init = choice("init", parameters["init"], _INITS)
    options.beta = beta_of(parameters["beta_loss"])
    options.tolerance = real("tol", parameters["tol"])
    options.max_iterations = integer("max_iter", parameters["max_iter"])
    options.alpha_w = real("alpha_W", parameters["alpha_W"])
    alpha_h = parameters["alpha_H"]
    same = isinstance(alpha_h, str) and alpha_h == "same"
    options.alpha_h = options.alpha_w if same else real("alpha_H, unless 'same',", alpha_h)
    options.l1_ratio = real("l1_ratio", parameters["l1_ratio"], 0, 1)
    options.missing = choice("missing", parameters["missing"], _MISSING)
    options.allow_tf32 = flag("allow_tf32", parameters["allow_tf32"])
    options.threads = threads_of(parameters["n_threads"])
    _set_device(options, parameters["device"], space)
    return options

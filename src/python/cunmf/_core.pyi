import enum
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._processes import Processes
from ._spaces import LendingSpace

_Floats: TypeAlias = NDArray[np.float64]
_Path: TypeAlias = str | os.PathLike[str]
_OnProgress: TypeAlias = Callable[[Progress], None] | None

version: str
default_outlier_threshold: float

class Solver(enum.Enum):
    automatic = 0
    mu = 1
    cd = 2

class Init(enum.Enum):
    automatic = 0
    random = 1
    nndsvd = 2
    nndsvda = 3
    nndsvdar = 4

class Device(enum.Enum):
    automatic = 0
    cpu = 1
    cuda = 2
    reference = 3

class Missing(enum.Enum):
    error = 0
    ignore = 1
    ignore_absent = 2

class HoldOut(enum.Enum):
    automatic = 0
    thinning = 1
    blocks = 2

class Format(enum.Enum):
    csr = 1
    csc = 2

class Allocator:
    def __init__(self, space: LendingSpace, /) -> None: ...
    def allocate(self, size: int, /) -> int: ...
    def deallocate(self, address: int, size: int, /) -> None: ...
    def idle_bytes(self) -> int: ...

class Options:
    solver: Solver
    beta: float
    init: Init
    max_iterations: int
    tolerance: float
    seed: int
    restarts: int
    alpha_w: float
    alpha_h: float
    l1_ratio: float
    missing: Missing
    fixed_components: int
    svd_error: bool
    device: Device
    gpu: int
    threads: int
    allow_tf32: bool
    stream: int
    def use_allocator(self, allocator: Allocator, /) -> None: ...

class ReadOptions:
    def __init__(
        self,
        allow_missing: bool,
        threads: int,
        header: bool | None,
        row_names: bool | None,
        separator: str | None,
        decimal: str | None,
        skip_lines: int,
    ) -> None: ...

class Matrix:
    """Matrix(values), or Matrix(format, rows, columns, offsets, indices, values)."""

    def __init__(self, *parts: object) -> None: ...

class Progress:
    iteration: int
    loss: float
    fits_done: int
    fits: int
    fraction: float

class Report:
    loss: float
    relative_error: float
    svd_relative_error: float | None
    iterations: int
    dead_components: int
    device: str
    device_reason: str
    gpu_failure: str
    stop_reason: str
    history: _Floats
    restart_losses: _Floats

class RankScore:
    k: int
    held_out: float
    stability: float
    training_error: float
    svd_error: float

class RankSurvey:
    scores: list[RankScore]
    best: int
    plateau_first: int
    plateau_last: int
    at_edge: bool
    method: HoldOut
    rule: str
    gpu_failure: str

def system_info() -> dict[str, Any]: ...
def fit(
    V: Matrix,
    W: Matrix,
    H: Matrix,
    options: Options,
    start_w: Matrix | None,
    start_h: Matrix | None,
    on_progress: _OnProgress,
    processes: Processes,
) -> Report: ...
def transform(
    V: Matrix,
    H: Matrix,
    W: Matrix,
    options: Options,
    on_progress: _OnProgress,
    processes: Processes,
) -> Report: ...
def canonical(W: Matrix, H: Matrix, /) -> dict[str, Any]: ...
def top_entries(profiles: _Floats, count: int, /) -> list[list[int]]: ...
def pool_components(
    V: Matrix, k: int, options: Options, on_progress: _OnProgress, processes: Processes
) -> tuple[_Floats, _Floats, _Floats, str]: ...
def consensus(
    V: Matrix,
    k: int,
    components: _Floats,
    distances: _Floats,
    losses: _Floats,
    options: Options,
    outlier_threshold: float,
    processes: Processes,
    /,
) -> tuple[NDArray[Any], NDArray[Any], Report, dict[str, Any]]: ...
def refit_components(
    V: Matrix, W: Matrix, options: Options, on_progress: _OnProgress, processes: Processes
) -> tuple[NDArray[Any], Report]: ...
def select_rank(
    V: Matrix,
    ranks: Sequence[int],
    options: Options,
    method: HoldOut,
    on_progress: _OnProgress,
    processes: Processes,
) -> RankSurvey: ...
def read(
    path: _Path, is_double: bool, options: ReadOptions, /
) -> tuple[Any, list[str], list[str], list[str]]: ...
def read_labels(path: _Path, count: int, axis: str, /) -> list[str]: ...
def load(folder: _Path, /) -> dict[str, Any]: ...

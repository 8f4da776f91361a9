import enum
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._feedback import Listener
from ._processes import Processes
from ._spaces import LendingSpace

_Floats: TypeAlias = NDArray[np.float64]
_Path: TypeAlias = str | os.PathLike[str]
_OnProgress: TypeAlias = Callable[[Progress], None] | None

version: str
missed_cuda: str
default_outlier_threshold: float
default_program_genes: int
default_program_restarts: int

class Absent(enum.Enum):
    error = 0
    shared = 1
    zero = 2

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
    """It has every field of the library's table; these are those that the package names."""

    init: str
    order: str
    max_iterations: int
    tolerance: float
    seed: int
    restarts: int
    alpha_w: float
    fixed_components: int
    svd_error: bool
    device: str
    gpu: int
    stream: int
    @staticmethod
    def from_dict(fields: dict[str, Any], /) -> Options: ...
    def to_dict(self) -> dict[str, Any]: ...
    def transposed(self) -> Options: ...
    def after_consensus(self) -> Options: ...
    def choose_what_is_implied(self, traced: bool, /) -> None: ...
    def trace_into(self, steps: list[dict[str, Any]], /) -> None: ...
    def use_allocator(self, allocator: Allocator, /) -> None: ...

class ReadOptions:
    allow_missing: bool
    threads: int
    header: bool | None
    row_names: bool | None
    separator: str | None
    decimal: str | None
    skip_lines: int
    row_labels: _Path
    column_labels: _Path
    layer: str
    long_form: bool
    drop: list[str]
    keep: list[str]
    encoding: str

class Journal:
    def __init__(self, folder: _Path | None, listener: Listener) -> None: ...

def use_journal(options: Options, journal: Journal, /) -> None: ...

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
    iterations: int
    dead_components: int
    gpu_failure: str
    stop_reason: str
    def to_dict(self, options: Options, /) -> dict[str, Any]: ...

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
    by_divergence: bool
    rule: str
    gpu_failure: str

def unbind_thread() -> None: ...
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
def load(folder: _Path, /) -> tuple[dict[str, Any], bytes]: ...

class Model:
    def __init__(
        self,
        W: Matrix,
        H: Matrix,
        rows: list[str],
        columns: list[str],
        components: list[str],
        by_columns: bool,
        idf: _Floats | None,
        lengths: _Floats | None,
        sources: Sequence[_Path],
        report: dict[str, Any],
    ) -> None: ...
    def save(self, folder: _Path, /) -> None: ...
    def save_report(self, topics: list[Topic], file: _Path, coherence: list[float], /) -> None: ...

class Ranking(enum.Enum):
    distinctiveness = 0
    weight = 1

class Entry:
    position: int
    share: float

class Topic:
    share: float
    terms: list[Entry]
    documents: list[Entry]

def topics(
    W: Matrix, H: Matrix, terms: int, documents: int, ranking: Ranking, lengths: _Floats | None
) -> list[Topic]: ...
def heaviest_first(topics: list[Topic], /) -> list[int]: ...
def coherence(topics: list[Topic], V: Matrix, /) -> _Floats: ...
def document_lengths(V: Matrix, /) -> _Floats: ...
def renamed(names: list[str], k: int, changes: list[tuple[int, str]], /) -> list[str]: ...
def map_proportions(
    proportions: Matrix, most_bands: int, groups: list[int], /
) -> tuple[NDArray[np.int64], _Floats]: ...

class CellCounts:
    genes: list[int]
    notes: list[str]
    mean: _Floats
    def scaled(self) -> Any: ...

_ProgramScore: TypeAlias = tuple[int, float, float, float]

def program_options() -> Options: ...
def prepare_counts(
    counts: Matrix, genes: int, options: Options, processes: Processes, /
) -> CellCounts: ...
def survey_programs(
    cells: CellCounts,
    ranks: Sequence[int],
    options: Options,
    on_progress: _OnProgress,
    processes: Processes,
) -> tuple[list[_ProgramScore], list[tuple[_Floats, _Floats, _Floats, str]], int, str, bool]: ...
def gene_programs(
    cells: CellCounts,
    k: int,
    components: _Floats,
    distances: _Floats,
    losses: _Floats,
    outlier_threshold: float,
    options: Options,
    processes: Processes,
    /,
) -> tuple[dict[str, Any], Report, _Floats]: ...
def top_genes(scores: Matrix, program: int, count: int, /) -> list[int]: ...
def save_program_tables(
    folder: _Path,
    W: Matrix,
    H: Matrix,
    spectra: Matrix,
    scores: Matrix,
    cells: list[str],
    genes: list[str],
    chosen: list[int],
    weights: _Floats,
    outlier_threshold: float,
    /,
) -> None: ...
def check_program_tables(
    folder: _Path, weights: _Floats, ranks: list[int], outlier_threshold: float, has_scores: bool, /
) -> None: ...
def save_program_scores(folder: _Path, scores: list[_ProgramScore], /) -> None: ...
def keyword_fields() -> list[tuple[str, str, list[str], float, float]]: ...
def proportions(W: Matrix, H: Matrix, /) -> _Floats: ...
def tfidf(V: Matrix, processes: Processes, /) -> tuple[Any, _Floats]: ...
def prepare_tfidf_survey(V: Matrix, method: HoldOut, /) -> tuple[Any, HoldOut, list[str]]: ...
def conform(
    V: Matrix,
    names: list[str],
    H: Matrix,
    terms: list[str],
    idf: _Floats | None,
    gene_weights: _Floats | None,
    absent: Absent,
) -> tuple[Any, NDArray[Any], list[str]]: ...
def match_names(
    given: list[str], wanted: list[str], given_side: str, noun: str, /
) -> tuple[list[int], list[str]]: ...
def transform_options(report: dict[str, Any], running: Options, /) -> Options: ...
def gather(processes: Processes, own: _Floats, /) -> _Floats: ...
def share_failure(processes: Processes, kind: int, message: str, /) -> None: ...
def reconstruction_error(loss: float, options: Options, /) -> float: ...
def sklearn_start(mean: float, k: int, options: Options, /) -> float: ...

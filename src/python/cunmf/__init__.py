"""Non-negative matrix factorization on GPU and CPU, with scikit-learn's interface."""

import importlib
from typing import TYPE_CHECKING

from ._core import version as __version__
from ._errors import (
    DeadComponentWarning,
    DeviceError,
    Error,
    GpuFailureWarning,
    InvalidInput,
    InvalidOption,
    OutOfDeviceMemory,
    OutOfMemory,
    RankAtEdgeWarning,
    WriteError,
)
from ._estimator import NMF, non_negative_factorization
from ._files import load
from ._inputs import Dataset
from ._programs import GenePrograms, ProgramSurvey, gene_programs
from ._read import read
from ._results import Canonical, Factorization, canonical
from ._survey import ComponentPool, Consensus, RankSurvey, consensus, pool_components, select_rank
from ._system import SystemInfo, system_info

__all__ = [
    "NMF",
    "Canonical",
    "ComponentPool",
    "Consensus",
    "Dataset",
    "DeadComponentWarning",
    "DeviceError",
    "Error",
    "Factorization",
    "GenePrograms",
    "GpuFailureWarning",
    "InvalidInput",
    "InvalidOption",
    "OutOfDeviceMemory",
    "OutOfMemory",
    "ProgramSurvey",
    "RankAtEdgeWarning",
    "RankSurvey",
    "SystemInfo",
    "WriteError",
    "__version__",
    "canonical",
    "consensus",
    "gene_programs",
    "load",
    "non_negative_factorization",
    "pool_components",
    "read",
    "select_rank",
    "system_info",
]

if TYPE_CHECKING:
    from . import plot as plot
else:

    def __getattr__(name: str) -> object:
        # matplotlib is optional, and slow to import.
        if name == "plot":
            return importlib.import_module(".plot", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

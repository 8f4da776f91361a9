"""What this machine offers."""

import shutil
import warnings
from dataclasses import dataclass
from typing import NamedTuple

from . import _core


class Gpu(NamedTuple):
    name: str
    compute_capability: int
    """90 for sm_90."""
    memory_bytes: int


@dataclass(frozen=True)
class SystemInfo:
    version: str
    instruction_set: str
    """What the CPU kernels use here."""
    threads: int
    gpus: list[Gpu]
    no_gpu_reason: str
    """Empty where there is a usable GPU."""


def system_info() -> SystemInfo:
    fields = _core.system_info()
    gpus = [Gpu(*gpu) for gpu in fields.pop("gpus")]
    return SystemInfo(**fields, gpus=gpus)


def warn_of_missed_cuda() -> None:
    """pip hides the build's own warning."""
    if _core.missed_cuda and shutil.which("nvidia-smi"):
        warnings.warn(
            f"cunmf cannot use this machine's GPU: {_core.missed_cuda}. Install it again, "
            "with `-C cmake.define.CUNMF_CUDA=OFF` if the CPU is enough.",
            stacklevel=2,
        )


warn_of_missed_cuda()

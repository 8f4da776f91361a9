"""Opening result folders."""

import json
from pathlib import Path

from . import _core
from ._results import Factorization, FilePath


def load(folder: FilePath) -> Factorization:
    """Opens a result folder that Python, C++ or the cunmf command wrote."""
    fields = _core.load(folder)
    return Factorization(**fields, report=json.loads(Path(folder, "fit.json").read_bytes()))

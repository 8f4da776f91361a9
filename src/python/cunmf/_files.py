"""Opening result folders."""

import json

from . import _core
from ._results import Factorization, FilePath


def load(folder: FilePath) -> Factorization:
    """Opens a result folder that Python, C++ or the cunmf command wrote."""
    fields, manifest = _core.load(folder)
    return Factorization(**fields, report=json.loads(manifest))

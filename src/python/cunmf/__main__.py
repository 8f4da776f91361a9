"""Runs the cunmf command, which is a native program inside the package."""

import os
import signal
import sys
from pathlib import Path

from . import _core


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    _core.unbind_thread()
    os.execv(Path(__file__).with_name("cunmf"), ["cunmf", *sys.argv[1:]])


if __name__ == "__main__":
    main()

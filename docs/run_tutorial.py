"""Runs the blocks of a tutorial in a folder, and with --picture renews its pictures."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parent
PICTURES = {"tutorial.md": ["topics.png", "packages.png"], "programs.md": ["programs.png"]}


def run_blocks(page: str, folder: Path) -> None:
    """The Python blocks share one namespace, as they would in a reader's session."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    command = f'cunmf() {{ {shlex.quote(sys.executable)} -m cunmf "$@"; }}\n'
    # The folder is about to change, and the command must still find the package.
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    os.environ["MPLBACKEND"] = "agg"
    os.chdir(folder)
    namespace: dict[str, object] = {}
    for language, code in blocks:
        if language == "python":
            exec(code, namespace)
        else:
            sys.stdout.flush()
            subprocess.run(["bash", "-ec", command + code], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--page", choices=PICTURES, default="tutorial.md")
    parser.add_argument("--picture", action="store_true", help="copy the pictures into docs/")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    run_blocks(arguments.page, arguments.folder)
    if arguments.picture:
        for picture in PICTURES[arguments.page]:
            shutil.copy(picture, DOCS)

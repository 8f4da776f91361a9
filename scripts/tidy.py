"""Runs clang-tidy on every C++ and CUDA source of a build, once each.

clang-tidy cannot parse the CUDA toolkit, so CUDA code is read as the simulated device compiles it.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# From release 22 on it does not search system headers for faults, which was most of its time.
TIDY = "clang-tidy-22"
# OpenMP's and the sanitizers', of the Clang that the fuzzers use.
RUNTIME_HEADERS = "/usr/lib/llvm-19/lib/clang/19/include"


def host_commands(build: Path) -> dict[Path, list[str]]:
    """Each of our files' flags, without its input and output."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        # Without the precompiled header, a file must include what it uses.
        words = shlex.split(re.sub(r"-include \S*/cmake_pch\S*", "", entry["command"]))
        ours = source.is_relative_to(ROOT) and not re.search(
            r"/(_deps|site-packages)/|/cmake_pch", str(source)
        )
        if ours and not words[0].endswith("nvcc"):
            commands[source] = words[1 : words.index("-o")]
    return commands


def lint(build: Path, source: Path, flags: list[str]) -> str:
    done = subprocess.run(
        [TIDY, "--quiet", str(source), "--", *flags, "-w", "-idirafter", RUNTIME_HEADERS],
        cwd=build,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.stdout + done.stderr if done.returncode else ""


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    commands = host_commands(build)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = list(filter(None, pool.map(lambda job: lint(build, *job), commands.items())))
    print(*faults, f"clang-tidy: {len(commands)} files, {len(faults)} with faults", sep="\n")
    return 1 if faults or not commands else 0


if __name__ == "__main__":
    sys.exit(main())

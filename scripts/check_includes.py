"""Fails if a folder includes a header from a folder that is not below it, or calls Linux itself."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# From the top down. Those on one line may not include each other.
LAYERS = (
    ("src/cli", "src/python"),
    ("src/io",),
    ("src/model",),
    ("src/api",),
    ("src/survey",),
    ("src/solver",),
    ("src/cuda",),
    ("src/reference",),
    ("src/cpu",),
    ("src/backends.hpp",),
    ("src/backend.hpp",),
    ("src/core",),
    ("kernels",),
    ("include",),
)
DEPTHS = {place: depth for depth, places in enumerate(LAYERS) for place in places}
# The solver knows a processor only by the seam. It checks a GPU with the reference.
VISIBLE_ONLY_TO = {"src/cuda": (), "src/cpu": ("src/reference", "src/cuda")}
# Threads are no back end: any loop on the host may use them.
VISIBLE_TO_ALL_ABOVE = {"cpu/threads.hpp"}
PLATFORM = ROOT / "src/core/platform.cpp"
LINUX_ONLY = re.compile(
    r'<linux/|"/(?:proc|sys)/|\b(?:sched_[gs]et\w+|cpu_set_t|MADV_\w*HUGE\w+|O_TMPFILE|O_DIRECT'
    r"|sync_file_range|renameat2|pipe2|statx|prctl|fallocate|sysinfo|memfd_create|pthread_\w+_np)\b"
)


def place_of(path: Path) -> str:
    return next((place for place in DEPTHS if path.is_relative_to(ROOT / place)), "")


def faults_in(file: Path) -> Iterator[str]:
    own = place_of(file)
    if not own:
        yield "its folder is in no layer"
        return
    if file != PLATFORM:
        for call in LINUX_ONLY.findall(file.read_text()):
            yield f"{call} is Linux's own, so it belongs in {PLATFORM.relative_to(ROOT)}"
    for name in re.findall(r'^#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
        paths = (folder / name for folder in (file.parent, ROOT / "src", ROOT, ROOT / "include"))
        other = next((place_of(path.resolve()) for path in paths if path.is_file()), own)
        is_visible = name in VISIBLE_TO_ALL_ABOVE or own in VISIBLE_ONLY_TO.get(other, (own,))
        if other != own and not (DEPTHS.get(other, -1) > DEPTHS[own] and is_visible):
            yield f"{own} may not include {name}"


def main() -> int:
    files = (file for top in ("src", "kernels", "include") for file in (ROOT / top).rglob("*"))
    faults = [
        f"{file.relative_to(ROOT)}: {fault}"
        for file in sorted(files)
        if file.suffix in {".cpp", ".hpp", ".cu", ".cuh"}
        for fault in faults_in(file)
    ]
    print(*faults, sep="\n", end="\n" * bool(faults))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())

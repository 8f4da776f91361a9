"""Times a small fit on one thread, on two and by default, beside busy processes."""

import argparse
import os
import subprocess
import sys
import time

import numpy as np

import cunmf


def seconds(X: np.ndarray, threads: int | None) -> float:
    model = cunmf.NMF(8, solver="mu", tol=0, max_iter=3000, n_threads=threads, device="cpu")
    began = time.perf_counter()
    model.fit(X)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", type=int, default=len(os.sched_getaffinity(0)))
    loop = [sys.executable, "-c", "while True: pass"]
    crowd = [subprocess.Popen(loop) for _ in range(parser.parse_args().busy)]
    try:
        X = np.random.default_rng(0).random((1000, 300), np.float32)
        choices = (1, 2, None)
        times = np.median([[seconds(X, n) for n in choices] for _ in range(3)], axis=0)
    finally:
        for process in crowd:
            process.kill()
    for threads, took in zip(choices, times, strict=True):
        print(f"n_threads={threads!s:4}  {took:6.2f} s  {took / times[0]:5.2f} of one thread's")


if __name__ == "__main__":
    main()

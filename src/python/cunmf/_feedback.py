"""What the user hears about a fit: a progress bar while it runs, and warnings after."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sklearn.exceptions import ConvergenceWarning

from . import _core
from ._errors import DeadComponentWarning, GpuFailureWarning, InvalidOption, RankAtEdgeWarning
from ._processes import Processes

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


@contextmanager
def progress_bar(
    verbose: object, title: str, processes: Processes
) -> Iterator[Callable[[_core.Progress], None] | None]:
    if not verbose or processes.rank > 0:
        yield None
        return
    from tqdm.auto import tqdm  # here, because it is slow to import and seldom needed

    # The library already paces its calls.
    with tqdm(total=1.0, desc=title, bar_format=_BAR, miniters=0) as bar:

        def show(progress: _core.Progress) -> None:
            if progress.fits > 1:
                place = f"fit {progress.fits_done} of {progress.fits}"
            else:
                place = f"iteration {progress.iteration}"
            if progress.iteration > 0:  # making the start has no loss to show
                bar.set_postfix_str(f"{place}, loss {progress.loss:.6g}", refresh=False)
            bar.n = max(bar.n, progress.fraction)
            bar.update(0)

        yield show
        bar.n = 1.0
        bar.set_postfix_str("", refresh=False)


class Listener:
    """Hears from a journal. With `verbose`, it prints finished fits and ranks above the bar."""

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose

    def fit_finished(self, k: int, restart: int, iterations: int, loss: float) -> None:
        self._print(
            f"k = {k}, restart {restart + 1}: loss {loss:.7g} after {iterations} iterations"
        )

    def rank_finished(self, score: _core.RankScore) -> None:
        self._print(
            f"k = {score.k}: held out {score.held_out:.7g}, stability {score.stability:.4g}, "
            f"training error {score.training_error:.4g}"
        )

    def cannot_keep(self, failure: str) -> None:
        warnings.warn(f"Finished fits are not being kept: {failure}", RuntimeWarning, stacklevel=2)

    def _print(self, line: str) -> None:
        if self._verbose:
            from tqdm.auto import tqdm

            tqdm.write(line, file=sys.stderr)


def use_journal(
    options: _core.Options, checkpoint: object, verbose: object, processes: Processes
) -> None:
    if checkpoint is None and not verbose:
        return
    if checkpoint == "" or not isinstance(checkpoint, str | os.PathLike | None):
        raise InvalidOption(f"checkpoint must be a folder's path or None; got {checkpoint!r}")
    listener = Listener(bool(verbose) and processes.rank == 0)
    _core.use_journal(options, _core.Journal(checkpoint, listener))


def warn_about_gpu(failure: str, stacklevel: int = 3) -> None:
    if failure:
        message = f"The CPU did the work, because the GPU failed: {failure}"
        warnings.warn(message, GpuFailureWarning, stacklevel=stacklevel)


def warn_about_edge(best: int) -> None:
    message = f"The best rank, {best}, is at the edge of those tried. Widen the range."
    warnings.warn(message, RankAtEdgeWarning, stacklevel=3)


def warn_about(report: _core.Report, options: _core.Options) -> None:
    warn_about_gpu(report.gpu_failure, stacklevel=4)
    if report.stop_reason == "iteration limit" and options.tolerance > 0:
        warnings.warn(
            f"Maximum number of iterations {options.max_iterations} reached before tol="
            f"{options.tolerance:g} was met. Raise max_iter.",
            ConvergenceWarning,
            stacklevel=3,
        )


def warn_about_dead(report: _core.Report, k: int) -> None:
    if report.dead_components > 0:
        warnings.warn(
            f"{report.dead_components} of {k} components add nothing to the model. "
            "Lower n_components, or any penalty.",
            DeadComponentWarning,
            stacklevel=3,
        )

"""What the user hears about a fit: a progress bar while it runs, and warnings after."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sklearn.exceptions import ConvergenceWarning

from . import _core
from ._errors import DeadComponentWarning, GpuFailureWarning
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


def warn_about_gpu(failure: str, stacklevel: int = 3) -> None:
    if failure:
        message = f"The CPU did the work, because the GPU failed: {failure}"
        warnings.warn(message, GpuFailureWarning, stacklevel=stacklevel)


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

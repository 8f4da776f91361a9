"""The processes of one call, joined by an mpi4py communicator, which is not imported here.

A process that fails must not leave the others waiting. So everything that they tell each other
outside the library goes through `gather`, which is the library's own: see core/process_group.hpp.
"""

import hashlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import SHARED_KINDS, InvalidInput, InvalidOption


def _describe(error: BaseException) -> tuple[int, str]:
    message = str(error).encode(errors="replace").decode()
    for number, kind in enumerate(SHARED_KINDS):
        if isinstance(error, kind):
            return number, message or kind.__name__
    return len(SHARED_KINDS) - 1, f"{type(error).__name__}: {message}"


def _digest(value: object) -> int:
    """Above zero, and exact as a float."""
    return 1 + int.from_bytes(hashlib.sha256(repr(value).encode()).digest()[:6])


class Processes:
    """With no communicator there is one process, and nothing is sent."""

    def __init__(self, communicator: Any = None) -> None:
        self.communicator = communicator
        self.rank, self.size = 0, 1
        self._signalled: BaseException | None = None
        self._failure_is_shared = False
        if communicator is None:
            return
        self._mpi: Any = sys.modules.get("mpi4py.MPI")
        if not (self._mpi and isinstance(communicator, self._mpi.Intracomm) and communicator):
            raise InvalidOption(
                "communicator must be None or an mpi4py intracommunicator that is not null, such "
                f"as MPI.COMM_WORLD; got {communicator!r}"
            )
        self.rank, self.size = communicator.Get_rank(), communicator.Get_size()

    def gather(self, step: str, own: Sequence[float] | NDArray[Any]) -> NDArray[np.float64]:
        """A row of numbers from each of several processes. All must have reached the same step."""
        self.raise_if_signalled()
        self._failure_is_shared = True
        steps = _core.gather(self, np.array([_digest((step, len(own)))], float))
        if others := np.flatnonzero(steps != steps[0]).tolist():
            raise InvalidOption(f"processes 0 and {others[0]} differ in their calls or parameters")
        rows = _core.gather(self, np.array(own, float)) if len(own) else np.empty(0)
        self._failure_is_shared = False
        return rows.reshape(self.size, len(own))

    def checkpoint(self, step: str) -> None:
        if self.size > 1:
            self.gather(step, ())

    def total(self, step: str, own: NDArray[Any]) -> NDArray[Any]:
        return own if self.size == 1 else self.gather(step, own).sum(0).astype(own.dtype)

    def first(self, step: str, own: int) -> int:
        """The first process's value, of up to 64 bits."""
        if self.size == 1:
            return own
        high, low = self.gather(step, divmod(own, 2**32))[0]
        return int(high) * 2**32 + int(low)

    def require_same(self, what: str, own: object) -> None:
        """A process that passes None agrees with any."""
        if self.size == 1:
            return
        digests = self.gather(what, [0 if own is None else _digest(own)])[:, 0]
        given = [(rank, seen) for rank, seen in enumerate(digests) if seen]
        for rank, seen in given:
            if seen != given[0][1]:
                raise InvalidInput(f"processes {given[0][0]} and {rank} differ in {what}")

    def raise_if_signalled(self) -> None:
        error, self._signalled = self._signalled, None
        if error is not None:
            raise error

    def _hold_back(self, handler: Callable[..., object], *arguments: object) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            self._signalled = error

    @contextmanager
    def _holding_back_signals(self) -> Iterator[None]:
        """A handler's error, such as Ctrl-C's, must not come between two matching exchanges."""
        with ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for number in signal.valid_signals():
                    if callable(handler := signal.getsignal(number)):
                        restore.callback(signal.signal, number, handler)
                        signal.signal(number, partial(self._hold_back, handler))
            yield
        self.raise_if_signalled()

    # The extension calls these three on the library's own memory. See <cunmf/communicator.hpp>.

    def sum(self, values: NDArray[Any]) -> None:
        self.communicator.Allreduce(self._mpi.IN_PLACE, values)

    def sum_own_part(self, values: NDArray[Any]) -> None:
        self.communicator.Reduce_scatter_block(self._mpi.IN_PLACE, values)
        parts = values.reshape(self.size, -1)
        parts[self.rank] = parts[0]  # MPI leaves each process's sums at the front

    def share_parts(self, values: NDArray[Any]) -> None:
        self.communicator.Allgather(self._mpi.IN_PLACE, values)


ALONE = Processes()


@contextmanager
def together(communicator: Any) -> Iterator[Processes]:
    """If the block raises on any process, it raises on all."""
    processes = Processes(communicator)
    if processes.size == 1:
        yield processes
        return
    with processes._holding_back_signals():
        try:
            yield processes
            processes.checkpoint("end")
        except BaseException as error:
            if not processes._failure_is_shared:
                _core.share_failure(processes, *_describe(error))
            raise

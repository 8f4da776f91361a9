"""The processes of one call, joined by an mpi4py communicator, which is not imported here.

A process that fails must not leave the others waiting. So everything that they tell each other
outside the library goes through `gather`, and one that has failed brings its error to the next.
"""

import hashlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from ._errors import DeviceError, Error, InvalidInput, InvalidOption, OutOfDeviceMemory

T = TypeVar("T")

# The other processes raise the first of these that fits, and otherwise Error.
_KINDS = (
    InvalidOption, InvalidInput, OutOfDeviceMemory, DeviceError,
    KeyboardInterrupt, MemoryError, TypeError, ValueError,
)  # fmt: skip


class _Failure(NamedTuple):
    kind: type[BaseException]
    message: str


def _describe(error: BaseException) -> _Failure:
    for kind in _KINDS:
        if isinstance(error, kind):
            return _Failure(kind, str(error) or kind.__name__)
    return _Failure(Error, f"{type(error).__name__}: {error}")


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

    def gather(self, step: str, own: T) -> list[T]:
        """Each process's value, in rank order. All must have reached the same step."""
        if self.size == 1:
            return [own]
        self.raise_if_signalled()
        arrivals = self.communicator.allgather((step, own))
        self._failure_is_shared = True
        for rank, (_, value) in enumerate(arrivals):
            if isinstance(value, _Failure):
                raise value.kind(f"process {rank}: {value.message}")
        for rank, (reached, _) in enumerate(arrivals):
            if reached != arrivals[0][0]:
                raise InvalidOption(f"processes 0 and {rank} differ in their calls or parameters")
        self._failure_is_shared = False
        return [value for _, value in arrivals]

    def checkpoint(self, step: str) -> None:
        self.gather(step, None)

    def total(self, step: str, own: Any) -> Any:
        first, *others = self.gather(step, own)
        return sum(others, first)

    def require_same(self, what: str, own: object) -> None:
        """A process that passes None agrees with any."""
        if self.size == 1:
            return
        digest = None if own is None else hashlib.sha256(repr(own).encode()).digest()
        given = [(rank, seen) for rank, seen in enumerate(self.gather(what, digest)) if seen]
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
                communicator.allgather(("failure", _describe(error)))
            raise

"""Worker processes, in which a signal, a hang or a sticky CUDA error costs one item.

Items go out in batches, and each outcome comes back at once. So when a worker dies or falls
silent, the command knows which item did it, and the rest of the batch goes out again.
"""

import contextlib
import select
import signal
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing import Pipe
from typing import Any, Self

from conformance.errors import SuiteError
from conformance.running import startup
from conformance.running.worker_loop import Batch, Crash, NotRun, Prepared, Surroundings
from conformance.system import limits

__all__ = ["START_SECONDS", "TIMED_OUT", "Crash", "NotRun", "Report", "Workers"]

START_SECONDS = 120
TIMED_OUT = "timed out"
_END_SECONDS = 30  # a process that is stuck in the driver outlives even SIGKILL
_POLL_SECONDS = 0.1
_LONGEST_POLL_SECONDS = 1.0  # a longer one means that the job was suspended, as by Ctrl-Z
_LOST = "a worker process could not be started, or was lost"

Report = Callable[[Any, Any], None]


class _Worker:
    """The command's end of one process. `fork_server` and `worker_loop` have the other."""

    def __init__(self, variables: Mapping[str, str], warm_up: Callable[[], object] = int) -> None:
        self.items = deque[Any]()  # those that it owes an outcome for
        self.is_prepared = False
        self.has_worked = False
        self.silent_seconds = 0.0
        self._oom_kills = limits.oom_kills()
        (self.channel, channel), (self._lifeline, lifeline) = Pipe(), Pipe()
        try:
            with channel, lifeline:
                self.channel.send(Surroundings(variables, sys.path, warm_up))
                ends = [channel.fileno(), lifeline.fileno()]
                socket.send_fds(startup.fork_server(), [b"+"], ends)
        except ConnectionError as error:
            raise SuiteError(_LOST) from error

    def begin(self, batch: Batch) -> None:
        self.items, self.is_prepared, self.silent_seconds = deque(batch.items), False, 0.0
        with contextlib.suppress(ConnectionError):  # `receive` will find it dead
            self.channel.send(batch)

    def receive(self, report: Report) -> bool:
        """Take one message, and return whether the worker is still fit."""
        try:
            message = self.channel.recv()
        except (EOFError, OSError):
            return False
        self.silent_seconds = 0.0
        if isinstance(message, Prepared):
            self.is_prepared = self.has_worked = True
            return True
        report(self.items.popleft(), message)
        if isinstance(message, Crash):
            self.is_prepared, self.has_worked = False, True  # so no other item gets the blame
        return not isinstance(message, Crash)

    @property
    def is_at_an_item(self) -> bool:
        """Whether a death now is the next item's. One between two batches is nobody's."""
        return self.is_prepared or not self.has_worked

    def kill(self) -> None:
        with contextlib.suppress(ConnectionError):
            self._lifeline.send_bytes(b"")

    def wait(self) -> int | None:
        """Wait until it is gone, with its subprocesses and GPU context. Return its exit code."""
        with self._lifeline, contextlib.suppress(EOFError, ConnectionError):
            return self._lifeline.recv() if self._lifeline.poll(_END_SECONDS) else None
        return None

    def cause_of_death(self, code: int | None) -> Crash | NotRun:
        if code is None:
            raise SuiteError(_LOST)
        if code == -signal.SIGKILL and limits.oom_kills() > self._oom_kills:
            return NotRun("out of memory: the system killed the process", lacked_memory=True)
        if -code in list(signal.Signals):
            return Crash(f"killed by {signal.Signals(-code).name}")
        return Crash(f"the process exited with status {code}")


class Workers:
    """Up to `count` processes, each started when it is first needed."""

    def __init__(self, count: int, variables: Mapping[str, str]) -> None:
        self.count = count
        self.prepare: Callable[[], object] = int  # runs before a batch, outside its items' time
        self._variables = variables
        self._all: list[_Worker] = []
        self._leaving: list[_Worker] = []
        self._next = deque[Sequence[Any]]()  # batches that go before those that wait

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self, warm_up: Callable[[], object]) -> None:
        """Start the remaining processes early. Each calls `warm_up`, and none is awaited."""
        while len(self._all) < self.count:
            self._all.append(_Worker(self._variables, warm_up))

    def stop(self) -> None:
        """End every process. A later `run` starts new ones."""
        for worker in self._all:  # all first, since ending a CUDA context takes a while
            worker.kill()
        while self._all or self._leaving:
            (self._all or self._leaving).pop().wait()

    def run(
        self,
        function: Callable[[Any], Any],
        batches: Iterable[Sequence[Any]],
        report: Report,
        seconds: float,
        at_once: int | None = None,
        allowance: Callable[[Any], int] = lambda item: 0,
    ) -> None:
        """Call `report(item, function(item))` for each item, or with a `Crash` or a `NotRun`.

        An item may take `seconds`, and its `allowance` more. On Ctrl-C, what has finished is
        reported first.
        """
        waiting, rest = iter(batches), self._next
        rest.clear()
        while not startup.stop_requests:
            busy = [worker for worker in self._all if worker.items]
            while len(busy) < (at_once or self.count):
                items = rest.popleft() if rest else next(waiting, None)
                if items is None:
                    break
                busy.append(self._idle_worker())
                busy[-1].begin(Batch(self.prepare, function, items))
            if not busy:
                return
            rest.extend(self._listen(busy, report, seconds, allowance))
        everyone = list(self._all)
        self.stop()
        for worker in everyone:
            while worker.items and worker.channel.poll() and worker.receive(report):
                pass
        raise KeyboardInterrupt

    def add(self, batch: Sequence[Any]) -> None:
        """From within `report`: give the current `run` more items."""
        self._next.append(batch)

    def _let_go(self, worker: _Worker) -> None:
        """Ending a CUDA context takes a while, and the others need not wait for that."""
        self._leaving.append(worker)
        while len(self._leaving) >= self.count:
            self._leaving.pop(0).wait()

    def _idle_worker(self) -> _Worker:
        if all(worker.items for worker in self._all):
            self._all.append(_Worker(self._variables))
        return next(worker for worker in self._all if not worker.items)

    def _listen(
        self, busy: list[_Worker], report: Report, seconds: float, allowance: Callable[[Any], int]
    ) -> list[list[Any]]:
        """Take the next messages, end dead and silent workers, and return the items they leave."""
        ready, waited = _poll(busy)
        left = []
        for worker in busy:
            limit = seconds if worker.is_prepared else START_SECONDS
            worker.silent_seconds += waited
            if worker.is_prepared and worker.silent_seconds > limit:  # it is slow to work out
                limit += allowance(worker.items[0])
            has_died = worker in ready and not worker.receive(report)
            if not has_died and worker.silent_seconds <= limit:
                continue
            self._all.remove(worker)
            worker.kill()
            if worker.is_at_an_item:
                code, timed_out = worker.wait(), Crash(f"{TIMED_OUT} after {limit:g} s")
                outcome = worker.cause_of_death(code) if has_died else timed_out
                report(worker.items.popleft(), outcome)
            else:
                self._let_go(worker)
            if worker.items:
                left.append(list(worker.items))
        return left


def _poll(workers: list[_Worker]) -> tuple[list[_Worker], float]:
    """Wait briefly for messages. Return who has one, and the seconds that the wait counts for."""
    by_descriptor = {worker.channel.fileno(): worker for worker in workers}
    poller = select.poll()  # cheaper than a selector, and this runs for every item
    for descriptor in by_descriptor:
        poller.register(descriptor, select.POLLIN)
    started = time.monotonic()
    ready = [by_descriptor[descriptor] for descriptor, _ in poller.poll(1000 * _POLL_SECONDS)]
    return ready, min(time.monotonic() - started, _LONGEST_POLL_SECONDS)

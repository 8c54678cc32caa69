"""Worker processes, in which a signal, a hang or a sticky CUDA error costs one item.

Items go out in batches. A worker appends each outcome to its batch's journal at once, so when it
dies, the journal tells which item killed it, and the rest of the batch goes out again.
"""

import contextlib
import functools
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any, NamedTuple, Self

import pebble

from conformance.targets.base import ContextLostError


class Crash(NamedTuple):
    """The outcome of an item that took its worker down."""

    reason: str


class Workers:
    def __init__(self, count: int, environment: Mapping[str, str]) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["conformance.preload"])
        self.count = count
        self._pool = pebble.ProcessPool(
            count, initializer=_start, initargs=[environment], context=context
        )
        self._folder = tempfile.TemporaryDirectory(prefix="cudnn-conformance-")
        self._journals = (Path(self._folder.name, str(n)) for n in range(2**62))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()
        self._folder.cleanup()

    def _stop(self) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()

    def run(
        self,
        function: Callable[[Any], Any],
        batches: Iterable[Sequence[Any]],
        report: Callable[[Any, Any], None],
        seconds: float,
        at_once: int | None = None,
    ) -> None:
        """Call `report(item, function(item))` for each item, with a `Crash` where there was one.

        An item may take `seconds`. On Ctrl-C, what has finished is reported first.
        """
        waiting, rest = iter(batches), deque[Sequence[Any]]()
        running: dict[Future[Any], tuple[Sequence[Any], Path]] = {}
        try:
            while True:
                while len(running) < (at_once or 2 * self.count):
                    batch = rest.popleft() if rest else next(waiting, None)
                    if batch is None:
                        break
                    journal = next(self._journals)
                    future = self._pool.schedule(_work, [function, batch, journal, seconds])
                    running[future] = batch, journal
                if not running:
                    return
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    batch, journal = running.pop(done)
                    outcomes = _outcomes(journal, done.exception(), seconds)
                    for item, outcome in zip(batch, outcomes, strict=False):
                        report(item, outcome)
                    if len(outcomes) < len(batch):
                        rest.append(batch[len(outcomes) :])
        except KeyboardInterrupt:
            self._stop()
            for batch, journal in running.values():
                for item, outcome in zip(batch, _read(journal), strict=False):
                    report(item, outcome)
            raise


def _outcomes(journal: Path, error: BaseException | None, seconds: float) -> list[Any]:
    outcomes = list(_read(journal))
    journal.unlink(missing_ok=True)
    if error is None or (outcomes and isinstance(outcomes[-1], Crash)):
        return outcomes
    if not isinstance(error, pebble.ProcessExpired):
        raise error  # a fault of the suite's own
    if error.exitcode == -signal.SIGALRM:
        return [*outcomes, Crash(f"timed out after {seconds:g} s")]
    if error.exitcode < 0:
        return [*outcomes, Crash(f"killed by {signal.Signals(-error.exitcode).name}")]
    return [*outcomes, Crash(f"the process exited with status {error.exitcode}")]


def _read(journal: Path) -> Iterator[Any]:
    with contextlib.suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):  # noqa: SIM117
        with journal.open("rb") as file:
            while True:
                yield pickle.load(file)


def _start(environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # there is a worker for each core already
    os.dup2(2, 1)  # what a target prints must not mix with the command's own output
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(
    function: Callable[[Any], Any], batch: Sequence[Any], journal: Path, seconds: float
) -> None:
    # The alarm's default action ends the process even while it hangs inside C.
    alarm = functools.partial(signal.setitimer, signal.ITIMER_REAL)
    with journal.open("wb", buffering=0) as file:
        try:
            for item in batch:
                alarm(seconds)
                file.write(pickle.dumps(function(item)))
        except ContextLostError as error:
            file.write(pickle.dumps(Crash(str(error))))
            os._exit(1)
        finally:
            alarm(0)

"""Worker processes, in which a signal, a hang or a sticky CUDA error costs one item.

Items go out in batches. A worker appends each outcome to its batch's journal at once, so when it
dies, the journal tells which item killed it, and the rest of the batch goes out again.
"""

import contextlib
import functools
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NamedTuple, Self

from conformance import startup
from conformance.targets.base import ContextLostError

START_SECONDS = 120
_POLL_SECONDS = 0.1


class Crash(NamedTuple):
    """The outcome of an item that took its worker down."""

    reason: str


class _Worker:
    """A pool of one process, because a pool does not outlive the death of any of its own."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        context = multiprocessing.get_context("forkserver")
        self.pool = ProcessPoolExecutor(1, context, _start, (environment,))
        others = set(multiprocessing.active_children())
        self.pool.submit(int)  # starts the process
        (self.process,) = set(multiprocessing.active_children()) - others

    def cause_of_death(self, seconds: float) -> str:
        self.pool.shutdown()
        code = self.process.exitcode or 0
        if code == -signal.SIGALRM:
            return f"timed out after {seconds:g} s"
        if -code in list(signal.Signals):
            return f"killed by {signal.Signals(-code).name}"
        return f"the process exited with status {code}"


class Workers:
    """Up to `count` processes, each started when it is first needed."""

    def __init__(self, count: int, environment: Mapping[str, str]) -> None:
        startup.warm_up()
        self.count = count
        self.prepare: Callable[[], object] = int  # runs before a batch, outside its items' time
        self._environment = environment
        self._all: list[_Worker] = []
        self._folder = tempfile.TemporaryDirectory(prefix="cudnn-conformance-")
        self._journals = (Path(self._folder.name, str(n)) for n in itertools.count())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()
        self._folder.cleanup()

    def _stop(self) -> None:
        for worker in self._all:  # all first, since ending a CUDA context takes a while
            worker.process.kill()
        while self._all:
            self._all.pop().pool.shutdown()

    def _submit(self, busy: list[_Worker], *job: Any) -> tuple[Future[None], _Worker]:
        for worker in [worker for worker in self._all if worker not in busy]:
            try:
                return worker.pool.submit(_work, self.prepare, *job), worker
            except RuntimeError:  # its process has died
                self._all.remove(worker)
        self._all.append(worker := _Worker(self._environment))
        return worker.pool.submit(_work, self.prepare, *job), worker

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
        running: dict[Future[None], tuple[_Worker, Sequence[Any], Path]] = {}
        try:
            while not startup.stop_requests:
                while len(running) < (at_once or self.count):
                    batch = rest.popleft() if rest else next(waiting, None)
                    if batch is None:
                        break
                    busy, journal = [job[0] for job in running.values()], next(self._journals)
                    future, worker = self._submit(busy, function, batch, journal, seconds)
                    running[future] = worker, batch, journal
                if not running:
                    return
                for done in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                    worker, batch, journal = running.pop(done)
                    outcomes = _outcomes(done, worker, journal, seconds)
                    for item, outcome in zip(batch, outcomes, strict=False):
                        report(item, outcome)
                    if len(outcomes) < len(batch):
                        rest.append(batch[len(outcomes) :])
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            self._stop()
            for _, batch, journal in running.values():
                for item, outcome in zip(batch, _read(journal), strict=False):
                    report(item, outcome)
            raise


def _outcomes(done: Future[None], worker: _Worker, journal: Path, seconds: float) -> list[Any]:
    outcomes = list(_read(journal))
    journal.unlink(missing_ok=True)
    try:
        done.result()
    except BrokenProcessPool:
        outcomes.append(Crash(worker.cause_of_death(seconds)))
    except _UnfitError as error:
        worker.process.kill()
        worker.pool.shutdown()
        outcomes.append(Crash(str(error)))
    return outcomes


def _read(journal: Path) -> Iterator[Any]:
    with contextlib.suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):  # noqa: SIM117
        with journal.open("rb") as file:
            while True:
                yield pickle.load(file)


class _UnfitError(Exception):
    """An item left its worker alive, but not to be trusted with another."""


def _start(environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # there is a worker for each core already
    os.dup2(2, 1)  # what a target prints must not mix with the command's own output
    sys.stdout = sys.stderr  # line-buffered, since a worker ends by being killed
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(
    prepare: Callable[[], object],
    function: Callable[[Any], Any],
    batch: Sequence[Any],
    journal: Path,
    seconds: float,
) -> None:
    # The alarm's default action ends the process even while it hangs inside C.
    alarm = functools.partial(signal.setitimer, signal.ITIMER_REAL)
    with journal.open("wb", buffering=0) as file:
        try:
            alarm(START_SECONDS)
            prepare()
            for item in batch:
                alarm(seconds)
                file.write(pickle.dumps(function(item)))
        except ContextLostError as error:
            raise _UnfitError(str(error)) from None
        except BaseException:
            raise _UnfitError(traceback.format_exc().rstrip()) from None
        finally:
            alarm(0)

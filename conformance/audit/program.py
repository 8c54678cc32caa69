"""Running a user's program with cuDNN's API log on, until it ends or is told to."""

import contextlib
import math
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from conformance.audit.calls import Gatherer
from conformance.audit.live import Follower, is_alive
from conformance.errors import SuiteError, UsageError
from conformance.reports import counted
from conformance.running import startup

CTRL_C_SECONDS, END_SECONDS = 30, 10  # for the program to end by itself, and then after SIGTERM
STRAGGLER_SECONDS = 20  # for a process that outlives the program to end, or to call cuDNN
_POLL_SECONDS = 0.02

Processes = Callable[[], list[psutil.Process]]


class Ending(NamedTuple):
    gaps: tuple[str, ...] = ()  # why calls may be missing
    libraries: dict[str, list[Path]] = {}  # noqa: RUF012  (by name: cudnn and torch_cuda)


def run(words: Sequence[str], gatherer: Gatherer, seconds: float | None, output: int) -> Ending:
    """`output` is the descriptor for its standard output. Ctrl-C ends only the program."""
    if startup.stop_requests:
        raise SuiteError("interrupted before the program started")
    with tempfile.TemporaryDirectory(prefix="cudnn-audit-") as folder:
        follower = Follower(Path(folder), gatherer)
        try:
            program = psutil.Popen(words, stdout=output, env=startup.VARIABLES | follower.variables)
        except OSError as error:
            raise UsageError(f"cannot run {words[0]}: {error.strerror}") from None
        deadline, stragglers = time.monotonic() + (seconds or math.inf), None
        try:
            stragglers = _until_it_ends(program, follower, deadline)
        finally:
            code = None if startup.stop_requests else program.poll()
            if stragglers is None:
                _end(program, follower)
            program.wait()
            follower.close()
    startup.stop_requests[:] = [n for n in startup.stop_requests if n != signal.SIGINT]
    causes = [f"The program itself {_failure(code)}"] if code else []
    causes += [f"It left {counted(stragglers, 'other program')} running"] if stragglers else []
    causes += ["The audit was interrupted"] if startup.stop_requests else []
    gaps = (f"{cause}, so any later calls are missing." for cause in causes)
    return Ending(tuple(gaps), follower.libraries)


def _until_it_ends(program: psutil.Process, follower: Follower, deadline: float) -> int | None:
    """Return how many of its processes linger without cuDNN, or None if it is to be stopped."""

    def writers() -> list[psutil.Process]:
        return list(filter(is_alive, follower.writers))

    while _follow(follower, lambda: [program, *writers()], deadline, signals=0):
        if not (heirs := follower.heirs()):
            return 0
        patience = min(deadline, time.monotonic() + STRAGGLER_SECONDS)
        is_settled = _follow(follower, lambda: [] if writers() else heirs, patience, signals=0)
        if not (is_settled or startup.stop_requests or patience == deadline):
            return sum(map(is_alive, heirs))
    return None


def _follow(follower: Follower, processes: Processes, deadline: float, signals: int) -> bool:
    """Return whether they all ended in time, with no more than so many signals to the audit."""
    while time.monotonic() < deadline and len(startup.stop_requests) <= signals:
        is_over = not any(map(is_alive, processes()))
        follower.catch_up()
        if is_over and not any(map(is_alive, processes())):
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _end(program: psutil.Process, follower: Follower) -> None:
    """A terminal's Ctrl-C has reached the program too, which may be saving its work."""
    family = [program, *follower.writers, *follower.heirs()]
    with contextlib.suppress(psutil.Error):
        family += program.children(recursive=True)

    def wait(seconds: float) -> None:
        _follow(follower, lambda: family, time.monotonic() + seconds, len(startup.stop_requests))

    try:
        if signal.SIGINT in startup.stop_requests and _is_in_foreground():
            wait(CTRL_C_SECONDS)
        _send(signal.SIGTERM, family)
        wait(END_SECONDS)
    finally:
        _send(signal.SIGKILL, family)


def _send(number: int, family: list[psutil.Process]) -> None:
    for process in set(family):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _is_in_foreground() -> bool:
    with contextlib.suppress(OSError), Path("/dev/tty").open("rb", 0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _failure(code: int) -> str:
    if code > 0:
        return f"exited with status {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"

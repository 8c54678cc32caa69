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
from conformance.errors import UsageError
from conformance.running import startup

CTRL_C_SECONDS, END_SECONDS = 30, 10  # for the program to end by itself, and then after SIGTERM
_POLL_SECONDS = 0.02


class Ending(NamedTuple):
    failure: str = ""  # the program's own
    libraries: dict[str, list[Path]] = {}  # noqa: RUF012  (by name: cudnn and torch_cuda)


def run(words: Sequence[str], gatherer: Gatherer, seconds: float | None, output: int) -> Ending:
    """`output` is the descriptor for its standard output. Ctrl-C ends only the program."""
    with tempfile.TemporaryDirectory(prefix="cudnn-audit-") as folder:
        follower = Follower(Path(folder), gatherer)
        try:
            program = psutil.Popen(words, stdout=output, env=startup.VARIABLES | follower.variables)
        except OSError as error:
            raise UsageError(f"cannot run {words[0]}: {error.strerror}") from None

        def follow(processes: Callable[[], list[psutil.Process]], limit: float) -> bool:
            """Return whether they all ended in time, and before any further signal."""
            deadline, requests = time.monotonic() + limit, len(startup.stop_requests)
            while time.monotonic() < deadline and len(startup.stop_requests) == requests:
                is_over = not any(map(is_alive, processes()))
                follower.catch_up()
                if is_over and not any(map(is_alive, processes())):
                    return True
                time.sleep(_POLL_SECONDS)
            return False

        has_ended = False
        try:
            limit = 0 if startup.stop_requests else seconds or math.inf
            has_ended = follow(lambda: [program, *follower.writers], limit)
        finally:
            if not has_ended:
                _end(_family(program, follower), follow)
            code = program.wait()
            follower.close()
    was_stopped = not has_ended or bool(startup.stop_requests)
    startup.stop_requests[:] = [n for n in startup.stop_requests if n != signal.SIGINT]
    return Ending("" if was_stopped else _failure(code or 0), follower.libraries)


def _family(program: psutil.Process, follower: Follower) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return [program, *program.children(recursive=True), *follower.writers]
    return follower.writers


def _end(family: list[psutil.Process], follow: Callable[..., bool]) -> None:
    """A terminal's Ctrl-C has reached the program too, which may be saving its work."""
    try:
        if signal.SIGINT in startup.stop_requests and _is_in_foreground():
            follow(lambda: family, CTRL_C_SECONDS)
        _send(signal.SIGTERM, family)
        follow(lambda: family, END_SECONDS)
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
    if code >= 0:
        return f"exited with status {code}" if code else ""
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"

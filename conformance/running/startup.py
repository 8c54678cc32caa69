"""What a command does first. It imports nothing slow."""

import functools
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import NoReturn

from conformance.errors import SuiteError

# Ctrl-C, a scheduler's form of it, and the loss of the terminal
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SERVE = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from conformance.running.fork_server import serve; serve(int(sys.argv[1]))"
)
stop_requests: list[int] = []
VARIABLES = dict(os.environ)  # as the user set them, for a program of theirs


def defer_interrupts() -> None:
    """From now on, only `Workers.run` raises KeyboardInterrupt, where no outcome gets lost."""
    _on_stop_signals(stop_requests.append)


def raise_on_interrupts() -> None:
    """For a command that has no results to keep."""

    def stop(number: int) -> NoReturn:
        raise SuiteError(f"interrupted by {signal.Signals(number).name}")

    _on_stop_signals(stop)


def _on_stop_signals(handle: Callable[[int], None]) -> None:
    for number in _STOP_SIGNALS:
        is_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not is_nohup:
            signal.signal(number, lambda number, _: handle(number))


@functools.cache
def fork_server() -> socket.socket:
    """Start the process that workers are forked from. It does its imports in the background."""
    ours, theirs = socket.socketpair()
    # Workers inherit the mask, so a signal to the whole job does not read as their crash.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    with theirs:
        subprocess.Popen(
            [sys.executable, "-c", _SERVE, str(theirs.fileno()), *sys.path],
            stdin=subprocess.DEVNULL,
            stdout=2,  # what a target prints must not mix with the command's own output
            pass_fds=[theirs.fileno()],
            env={"OMP_NUM_THREADS": "1"} | dict(os.environ),  # each core has a worker already
        )
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return ours

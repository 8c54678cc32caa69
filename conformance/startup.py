"""What a command with workers does first. It imports nothing slow."""

import signal
from multiprocessing import forkserver, resource_tracker

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # Ctrl-C, and a scheduler's form of it
stop_requests: list[int] = []


def defer_interrupts() -> None:
    """From now on, only `Workers.run` raises KeyboardInterrupt, where no outcome gets lost."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda number, _: stop_requests.append(number))


def warm_up() -> None:
    """Start the process that workers are forked from. It does its imports in the background."""
    forkserver.set_forkserver_preload(["conformance.preload"])
    resource_tracker.ensure_running()  # first, because it resets the signal mask
    # Workers inherit the mask, so a signal to the whole job does not read as their crash.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    forkserver.ensure_running()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)

"""What a worker process does, and the messages between it and the command."""

import contextlib
import ctypes
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import psutil

import cudnn_ctypes as cudnn
from conformance.errors import explain
from conformance.targets.base import ContextLostError

# cuDNN keeps every kernel that it has loaded or compiled, so a worker that has grown makes way.
MOST_GROWTH = 480 * 2**20  # bytes
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MOST_FROM_HEAP = 2**25  # bytes in one block; glibc allows no more


class Surroundings(NamedTuple):
    """The first message to a worker."""

    variables: Mapping[str, str]
    import_path: list[str]
    warm_up: Callable[[], object]


class Batch(NamedTuple):
    """Each later message. The worker answers `Prepared`, and then with each item's outcome."""

    prepare: Callable[[], object]
    function: Callable[[Any], Any]
    items: Sequence[Any]


class Prepared:
    """The time of a batch's first item begins."""


class Crash(NamedTuple):
    """The outcome of an item that took its worker down."""

    reason: str


class NotRun(NamedTuple):
    """The outcome of an item that the machine or the suite let down. The target is not to blame."""

    reason: str
    lacked_memory: bool = False


def obey(channel: Connection) -> None:
    """Work on batches, until something leaves this process unfit for another item."""
    surroundings: Surroundings = channel.recv()
    os.environ.update(surroundings.variables)
    sys.path[:] = surroundings.import_path
    keep_freed_memory()
    with contextlib.suppress(Exception):  # the first batch will meet it again, and report it
        surroundings.warm_up()
    try:
        growth = 0
        while growth < MOST_GROWTH:
            growth += _work_on(channel.recv(), channel)
            growth -= _trimmed() if growth >= MOST_GROWTH else 0
    except ContextLostError as error:
        channel.send(Crash(str(error)))
    except BaseException:
        channel.send(Crash(traceback.format_exc().rstrip()))


def _work_on(batch: Batch, channel: Connection) -> int:
    """Return the bytes by which the items made this process grow."""
    try:
        batch.prepare()
    except MemoryError as error:
        for _ in batch.items:
            channel.send(NotRun(explain(error), lacked_memory=True))
        return 0
    before = _own_bytes()
    channel.send(Prepared())
    for item in batch.items:
        try:
            channel.send(batch.function(item))
        except cudnn.Error:
            raise
        except Exception as error:  # a target's own exceptions are findings, and never get here
            channel.send(NotRun(explain(error), isinstance(error, MemoryError)))
    return _own_bytes() - before


def keep_freed_memory() -> None:
    """Left to itself, malloc may return each box's temporaries to the system and fault them in.

    That makes judging three times as slow. These are the limits that it reaches at best.
    """
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, _MOST_FROM_HEAP)
    mallopt(_M_TRIM_THRESHOLD, 2 * _MOST_FROM_HEAP)


def _trimmed() -> int:
    """Give free memory back to the system, and return how much it was."""
    before = _own_bytes()
    ctypes.CDLL(None).malloc_trim(0)
    return before - _own_bytes()


def _own_bytes() -> int:
    memory = psutil.Process().memory_info()
    return int(memory.rss - memory.shared)

"""A user's target with planted faults. ReLU's is chosen by the size of its input."""

import ctypes
import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from conformance.targets import numpy as sound

WRONG, RAISES, SEGFAULTS, EXITS, HANGS, DECLINES, ESCAPES, QUITS = range(101, 109)
WAITS = 109
CONTROL = "\x1b[2J\x07\r\udcff"

ENVIRONMENT = {"kernel": "draft 7"}
TROUBLE = os.environ.get("TROUBLE")


def hang():
    """As badly as can be: with a daemon of its own, deaf to signals, and holding the GIL."""
    subprocess.Popen(["sleep", "100"], start_new_session=True)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    Path("hanging").touch()
    ctypes.PyDLL(None).pause()


@functools.cache  # the suite makes each call twice
def wait_for_the_test():
    Path("waiting").touch()
    while Path("waiting").exists():
        time.sleep(0.01)
    print("the target goes on")


if TROUBLE == "hangs at import":
    hang()
if TROUBLE == "raises at import":
    import a_missing_dependency  # noqa: F401
if TROUBLE == "aborts at import":
    os.abort()


def activation(x, mode, *, out, **keywords):
    if TROUBLE == "hangs in tanh" and mode == "tanh":
        hang()
    fault = x.size if mode == "relu" and TROUBLE is None else None
    if fault == RAISES:
        raise IndexError("off by one")
    if fault == SEGFAULTS:
        ctypes.string_at(0)
    if fault == EXITS:
        os._exit(0)
    if fault == HANGS:
        hang()
    if fault == WAITS:
        wait_for_the_test()
    if fault == DECLINES:
        raise NotImplementedError(f"not yet{CONTROL}")
    if fault == ESCAPES:
        print("CONFORMS, says the target")
        raise ValueError(f"bad{CONTROL}")
    if fault == QUITS:
        sys.exit(0)
    is_three = x == 3
    sound.activation(x, mode, out=out, **keywords)
    if fault == WRONG:
        out[-1] = 1234.5
    if TROUBLE == "one wrong input":
        out[is_three] = 0.5
    if TROUBLE == "long rows" and x.shape[-1] > 8:
        out[..., 8:] = np.float16(1234)

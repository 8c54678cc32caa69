"""Standard streams on which printing never raises, so that a lost terminal costs no results."""

import io
import os
import sys
from typing import Any

lost: dict[int, OSError] = {}  # why output was dropped, by file descriptor


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            lost[self.fileno()] = error
            return len(data)


def protect() -> None:
    """Replace standard output and standard error, unless the program has redirected them."""
    # A closed stream's number must not go to the next file or socket. Writes to it still fail.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.stdout is sys.__stdout__:
        sys.stdout = _opened(1, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _opened(2, sys.stderr)


def _opened(descriptor: int, original: io.TextIOWrapper | None) -> io.TextIOWrapper:
    buffer = io.BufferedWriter(_Forgiving(descriptor, "w", closefd=False))
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)

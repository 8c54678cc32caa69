"""The errors that the command line reports without a traceback."""

import traceback
from pathlib import Path

_LONGEST_TEXT = 300  # characters; NumPy has a page of advice in one exception


class UsageError(Exception):
    """A wrong argument or an unusable file. The message names the cause, and the exit code is 2."""


class SuiteError(Exception):
    """The suite could not do its work, which says nothing of the target. The exit code is 3."""


def explain(error: Exception) -> str:
    """Say in one line what stopped the suite."""
    text = " ".join(str(error).split())[:_LONGEST_TEXT]
    if isinstance(error, SuiteError):
        return text
    if isinstance(error, MemoryError):
        return f"out of memory: {text}" if text else "out of memory"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"the suite itself failed with {type(error).__name__} in {place}: {text}".rstrip(": ")

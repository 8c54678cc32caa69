"""Finding and loading libcudnn 9."""

import ctypes
import functools
import os
from pathlib import Path
from typing import NamedTuple

from cudnn_ctypes._errors import LibraryNotFoundError

OVERRIDE = "CUDNN_CTYPES_LIBRARY"


class Library(NamedTuple):
    """The libcudnn that this process uses."""

    cdll: ctypes.CDLL
    path: Path


@functools.cache
def load() -> Library:
    """Load libcudnn, on first use."""
    from cuda import pathfinder

    try:
        path = Path(
            os.environ.get(OVERRIDE) or pathfinder.load_nvidia_dynamic_lib("cudnn").abs_path
        )
    except pathfinder.DynamicLibNotFoundError as error:
        raise LibraryNotFoundError("libcudnn.so.9 was not found") from error
    if path.is_dir():
        path /= "libcudnn.so.9"
    return Library(ctypes.CDLL(str(path)), path)

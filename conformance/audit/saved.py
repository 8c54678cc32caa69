"""Reading a saved log."""

import gzip
import lzma
import zlib
from pathlib import Path

from conformance.audit.calls import Gatherer
from conformance.audit.records import PIECE, Splitter
from conformance.errors import SuiteError, UsageError
from conformance.running import startup

_OPENERS = {".gz": gzip.open, ".xz": lzma.open}


def read(path: Path, gatherer: Gatherer) -> bool:
    """Gather a log's calls. Return False if it is cut off."""
    splitter, is_whole = Splitter(), True
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:  # type: ignore[operator]
            while piece := file.read1(PIECE):
                if startup.stop_requests:
                    raise SuiteError(f"interrupted while reading {path}")
                gatherer.add_all(splitter.feed(piece))
    except EOFError:
        is_whole = False
    except (OSError, lzma.LZMAError, zlib.error) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    gatherer.add_all(splitter.feed(b"", is_last=True))
    if not splitter.is_log:
        raise UsageError(
            f"{path} is not a cuDNN API log. A program writes one if CUDNN_LOGLEVEL_DBG is 3 "
            "and CUDNN_LOGDEST_DBG names a file; a packed one must end in .gz or .xz"
        )
    return is_whole and not splitter.is_cut

"""Finding the records of computing calls in the bytes of an API log, as they stream by.

I! CuDNN (v91900 56) function cudnnActivationForward() called:
i!     alpha: type=CUDNN_DATA_FLOAT; val=1.000000;
i! Time: 2027-01-02T15:18:14.398768 (0d+0h+0m+0s since start)
i! Process=657; Thread=657; GPU=0; Handle=0x370e8950; StreamId=(nil) (defaultStream).
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST_RECORD = 2**20  # bytes; cuDNN itself cuts one off at about 68,000
PIECE = 2**20  # bytes that are read at a time
GRAPH_AS_JSON = "cudnnBackendExecuteGraphVisualize"

# Any other function computes, so that a new one is never passed over.
_COMPUTES_NOTHING = (
    rb"cudnn(?:Create|Destroy|Get|Set(?!Tensor\()|Derive|Query|Init|Restore|Build|Make|Find"
    rb"|Backend(?!Execute|Populate)|\w*(?:Internal|Size|VersionCheck|ConfigInit)\()"
)
_BEGINNING = rb"I! CuDNN \(v([0-9]{4,6})[ 0-9]{0,20}\) function "
_ANY = re.compile(_BEGINNING)
_HEADER = re.compile(_BEGINNING + rb"(?!" + _COMPUTES_NOTHING + rb")(\w{1,99})\(\) called:")
_LONGEST_HEADER = 200  # bytes
_FOOTER = re.compile(rb"i! Process=([0-9]{1,20}); Thread=([0-9]{1,20});")
_NEXT_HEADER, _TIME = b"! CuDNN (v", b"i! Time:"


class Record(NamedTuple):
    version: int
    function: str
    body: bytes
    thread: tuple[int, int] | None  # with its process; None if the record is cut off


class Splitter:
    """Takes one log in pieces of any size, and keeps at most one record's worth."""

    def __init__(self) -> None:
        self.is_log = False  # whether any record at all has begun
        self.is_cut = False  # whether the last one to begin has not ended
        self._rest = b""

    def feed(self, piece: bytes, is_last: bool = False) -> Iterator[Record]:
        data, position = self._rest + piece, 0
        self.is_log = self.is_log or bool(_ANY.search(data))
        begun, ended = data.rfind(_NEXT_HEADER), data.rfind(b"! Process=")
        self.is_cut = begun > ended if begun != ended else self.is_cut
        while header := _HEADER.search(data, position):
            start, limit = header.end(), header.end() + LONGEST_RECORD
            following = data.find(_NEXT_HEADER, start, limit)
            stop = following - 1 if following >= 0 else min(limit, len(data))
            time = data.find(_TIME, start, stop)
            footer = _FOOTER.search(data, time, stop) if time >= 0 else None
            if not (footer or stop < len(data) or is_last):
                self._rest = data[header.start() :]
                return
            thread = (int(footer[1]), int(footer[2])) if footer else None
            body = data[start : time if footer else stop]
            yield Record(int(header[1]), header[2].decode(), body, thread)
            position = footer.end() if footer else max(start, stop)
        self._rest = data[max(position, len(data) - _LONGEST_HEADER) :]

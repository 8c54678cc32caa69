"""Following the logs that running processes write into a folder, one file each.

Processes that shared a pipe would garble each other's records. So each file is unlinked as it
appears, and what has been read of it is given back to the file system.
"""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from conformance.audit.calls import Gatherer
from conformance.audit.records import PIECE, Splitter

MOST_BACKLOG = 2**28  # bytes; beyond it, the writers wait
_PUNCH_HOLE = 0x01 | 0x02  # FALLOC_FL_KEEP_SIZE and FALLOC_FL_PUNCH_HOLE
_fallocate = ctypes.CDLL(None).fallocate
_LIBRARY = re.compile(r"\s(/[^\n]*/lib(cudnn|torch_cuda)\.so[.0-9]*)$", re.MULTILINE)


class _Log:
    def __init__(self, path: Path) -> None:
        self.descriptor, self.position, self.splitter = os.open(path, os.O_RDWR), 0, Splitter()
        path.unlink()
        self.writer: psutil.Process | None = None
        self.libraries: dict[str, Path] = {}
        with contextlib.suppress(OSError, ValueError, psutil.Error):  # it has ended already
            maps = Path("/proc", path.name, "maps").read_text(errors="surrogateescape")
            self.libraries = {name: Path(file) for file, name in _LIBRARY.findall(maps)}
            self.writer = psutil.Process(int(path.name)) if str(path) in _open_files(path) else None

    @property
    def backlog(self) -> int:
        return os.fstat(self.descriptor).st_size - self.position

    def read_into(self, gatherer: Gatherer) -> None:
        end = self.position + self.backlog
        while self.position < end and (piece := os.pread(self.descriptor, PIECE, self.position)):
            self.position += len(piece)
            gatherer.add_all(self.splitter.feed(piece))
        _fallocate(self.descriptor, _PUNCH_HOLE, ctypes.c_int64(0), ctypes.c_int64(self.position))

    def close(self, gatherer: Gatherer) -> None:
        self.read_into(gatherer)
        gatherer.add_all(self.splitter.feed(b"", is_last=True))
        os.close(self.descriptor)


def _open_files(log: Path) -> str:
    """Those of the process that a log is named after. In another namespace, that is a stranger."""
    links = []
    for link in Path("/proc", log.name, "fd").iterdir():
        with contextlib.suppress(OSError):
            links.append(str(link.readlink()))
    return "\n".join(links)


class Follower:
    def __init__(self, folder: Path, gatherer: Gatherer) -> None:
        self.libraries: dict[str, list[Path]] = {"cudnn": [], "torch_cuda": []}
        self._folder, self._gatherer, self._logs = folder.resolve(), gatherer, list[_Log]()

    @property
    def variables(self) -> dict[str, str]:
        return {"CUDNN_LOGLEVEL_DBG": "3", "CUDNN_LOGDEST_DBG": str(self._folder / "%i")}

    @property
    def writers(self) -> list[psutil.Process]:
        return [log.writer for log in self._logs if log.writer]

    def catch_up(self) -> None:
        for log in map(_Log, list(self._folder.iterdir())):
            self._logs.append(log)
            for name, path in log.libraries.items():
                self.libraries[name] += [path] * (path not in self.libraries[name])
        is_behind = sum(log.backlog for log in self._logs) > MOST_BACKLOG
        with _paused(self.writers if is_behind else []):
            for log in list(self._logs):
                if log.writer and not is_alive(log.writer):
                    log.close(self._gatherer)
                    self._logs.remove(log)
                elif log.backlog:
                    log.read_into(self._gatherer)

    def close(self) -> None:
        self.catch_up()
        while self._logs:
            self._logs.pop().close(self._gatherer)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


@contextlib.contextmanager
def _paused(processes: list[psutil.Process]) -> Iterator[None]:
    try:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        yield
    finally:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.resume()

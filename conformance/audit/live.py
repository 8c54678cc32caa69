"""Following the logs that running processes write into a folder, one file each.

Processes that shared a pipe would garble each other's records. So each file is unlinked as it
appears, and what has been read of it is given back to the file system.
"""

import contextlib
import ctypes
import fcntl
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
        self.descriptor, self.position, self.splitter = os.open(path, os.O_RDONLY), 0, Splitter()
        path.unlink()
        self.writer: psutil.Process | None = None
        self._size_at_last_look = -1
        with contextlib.suppress(OSError, ValueError, psutil.Error):  # it has ended already
            if self._is_open_in(path.name):
                self.writer = psutil.Process(int(path.name))

    def libraries(self) -> list[tuple[str, str]]:
        """Their paths and names. cuDNN's sublibraries open the log, and may be loaded first.

        Looking is slow, so it is repeated only when the log has doubled.
        """
        size = self.position + self.backlog
        if self.writer and size > 2 * self._size_at_last_look:
            self._size_at_last_look = size
            with contextlib.suppress(OSError):
                maps = Path(f"/proc/{self.writer.pid}/maps").read_text(errors="surrogateescape")
                return _LIBRARY.findall(maps)
        return []

    def _is_open_in(self, process: str) -> bool:
        """A log from another namespace bears a stranger's number."""
        for link in Path("/proc", process, "fd").iterdir():
            with contextlib.suppress(OSError):
                if os.path.samestat(link.stat(), os.fstat(self.descriptor)):
                    return True
        return False

    @property
    def backlog(self) -> int:
        return os.fstat(self.descriptor).st_size - self.position

    @property
    def is_finished(self) -> bool:
        """The system grants this lease only if no process has the file open for writing."""
        with contextlib.suppress(OSError):
            return not fcntl.fcntl(self.descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        return False

    def read_into(self, gatherer: Gatherer) -> None:
        end = self.position + self.backlog
        while self.position < end and (piece := os.pread(self.descriptor, PIECE, self.position)):
            self.position += len(piece)
            gatherer.add_all(self.splitter.feed(piece))

    def free_what_was_read(self) -> None:
        with Path(f"/proc/self/fd/{self.descriptor}").open("r+b") as file:
            _fallocate(file.fileno(), _PUNCH_HOLE, ctypes.c_int64(0), ctypes.c_int64(self.position))

    def close(self, gatherer: Gatherer) -> None:
        self.read_into(gatherer)
        gatherer.add_all(self.splitter.feed(b"", is_last=True))
        os.close(self.descriptor)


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

    def heirs(self) -> list[psutil.Process]:
        """The processes that have the variables, and so may yet write a log."""
        found = (p for p in psutil.process_iter(["environ"]) if p.info["environ"])
        return [p for p in found if self.variables.items() <= p.info["environ"].items()]

    def catch_up(self) -> None:
        for path in list(self._folder.iterdir()):
            self._logs.append(log := _Log(path))
            self._close_if_finished(log)
        for log in self._logs:
            for file, name in log.libraries():
                self.libraries[name] += [Path(file)] * (Path(file) not in self.libraries[name])
        is_behind = sum(log.backlog for log in self._logs) > MOST_BACKLOG
        with _paused(self.writers if is_behind else []):
            for log in list(self._logs):
                if not self._close_if_finished(log) and log.backlog:
                    log.read_into(self._gatherer)
                    log.free_what_was_read()

    def _close_if_finished(self, log: _Log) -> bool:
        if is_finished := log.is_finished:
            log.close(self._gatherer)
            self._logs.remove(log)
        return is_finished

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

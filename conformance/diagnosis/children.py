"""Running `probe` in child processes, and keeping what they said before they died."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Self

from conformance.errors import SuiteError
from cudnn_ctypes._internal.machine import search

Facts = dict[str, Any]

TIMEOUT = 60.0  # seconds; without persistence mode, starting the driver can take a good part
_EXIT_TIMEOUT = 5.0
_OUTPUT_LINES = 5
# By a user, a scheduler or a system that is out of memory, so they say nothing about cuDNN.
_SENT_FROM_OUTSIDE = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)
_ROOT = Path(__file__).parents[2]
# This copy of the package must be found even where it is not installed.
_START = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); "
    "from conformance.diagnosis import probe; probe.main()"
)


class Child:
    """A probe that is running. It sends lines of JSON, each adding to `facts`."""

    def __init__(self, *arguments: str, library: Path | None = None) -> None:
        named = {search.OVERRIDE: str(library)} if library else {}
        self.facts: Facts = {}
        self._deadline = time.monotonic() + TIMEOUT
        self._unread = b""
        self._output = os.fdopen(os.memfd_create("probe"), "w+b")  # it needs no disk
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, _ROOT, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._output,
            # cuDNN's own log would list the whole environment among the child's last words.
            env={name: value for name, value in os.environ.items() if "CUDNN_LOG" not in name}
            | named
            | {"CUDA_DEVICE_MAX_CONNECTIONS": "1"},  # a context then starts sooner
        )
        assert self._process.stdout
        self._pipe = self._process.stdout

    def wait_for(self, key: str = "finished") -> Facts:
        """Read until the child has sent `key`, has finished, or has died (see `facts["death"]`)."""
        while not self.facts.keys() & {key, "finished", "death"}:
            remaining = max(self._deadline - time.monotonic(), 0)
            if not select.select([self._pipe], [], [], remaining)[0]:
                self._process.kill()
                self._record_death(f"hung for {TIMEOUT:g} s")
            elif data := os.read(self._pipe.fileno(), 2**16):
                *lines, self._unread = (self._unread + data).split(b"\n")
                for line in lines:
                    self.facts |= json.loads(line)
            else:
                code = self._reap()
                if -(code or 0) in _SENT_FROM_OUTSIDE:
                    raise SuiteError(f"a test process got {signal.Signals(-(code or 0)).name}")
                names = {-number: f"was killed by {number.name}" for number in signal.Signals}
                self._record_death(names.get(code or 0, f"exited with code {code}"))
        return self.facts

    def _reap(self) -> int | None:
        # A process that is stuck in the driver outlives even SIGKILL.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT)
        return self._process.returncode

    def _record_death(self, how: str) -> None:
        self._output.seek(0)
        lines = self._output.read().decode(errors="replace").strip().splitlines()
        if lines and lines[-1].startswith("MemoryError"):
            raise MemoryError("a test process ran out of it")
        if lines and lines[-1].startswith("KeyboardInterrupt"):
            raise KeyboardInterrupt
        last_words = " | ".join(line.strip()[:300] for line in lines[-_OUTPUT_LINES:])
        self.facts["death"] = f"{how} while {self.facts.get('step', 'starting')}" + (
            f", after printing: {last_words}" if last_words else ""
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._reap()
        self._pipe.close()
        self._output.close()

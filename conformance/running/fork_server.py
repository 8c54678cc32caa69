"""The process that workers are forked from, and the keeper that ends each one's whole family.

    command -> fork server -> keeper -> worker -> whatever the target starts

The command holds a lifeline to each keeper. When it lets go, if only by dying, or when the worker
dies, the keeper kills all that is below it, waits until they are gone, and sends the worker's exit
code. The fork server of `multiprocessing` has no keepers, and needs the temporary folder.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

import psutil

from conformance.errors import explain
from conformance.system import streams

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_prctl = ctypes.CDLL(None).prctl


def serve(descriptor: int) -> None:
    """Fork a keeper for each channel and lifeline that the command sends, until it ends."""
    streams.protect()
    requests = socket.socket(fileno=descriptor)
    try:
        importlib.import_module("conformance.running.preload")
        gc.freeze()  # or a worker's first full collection would copy every page that it shares
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that keepers leave no zombies
        while ends := socket.recv_fds(requests, 1, 2)[1]:
            for end in ends:
                os.set_inheritable(end, False)
            with Connection(ends[0]) as channel, Connection(ends[1]) as lifeline:
                _fork(lambda: _keep(channel, lifeline), requests.close)
    except Exception as error:
        print(f"error: {explain(error)}", file=sys.stderr)
    os._exit(0)  # at once, since whoever reads the command's output waits for this process too


def _fork(main: Callable[[], None], close_parents_end: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        close_parents_end()
        main()
    finally:
        os._exit(1)


def _keep(channel: Connection, lifeline: Connection) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))  # orphans come here, even daemons
    worker = psutil.Process(_fork(lambda: _work(channel), lifeline.close))
    channel.close()
    os.setpgid(0, 0)  # to outlive a SIGKILL of the command's process group

    def kill_when_let_go() -> None:
        lifeline.poll(None)
        _kill(worker)

    threading.Thread(target=kill_when_let_go, daemon=True).start()
    pid = status = 0
    while pid != worker.pid:
        pid, status = os.wait()
    _end_descendants()
    lifeline.send(os.waitstatus_to_exitcode(status))


def _work(channel: Connection) -> None:
    from conformance.running.worker_loop import obey  # preloaded

    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    obey(channel)


def _end_descendants() -> None:
    with contextlib.suppress(ChildProcessError):  # none is left
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for process in psutil.Process().children(recursive=True):
                    _kill(process)
                os.wait()


def _kill(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):  # it has ended, or is another user's
        process.kill()

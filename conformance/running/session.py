"""Opening a target on a device: whether it can be tested, and on which workers."""

import contextlib
import functools
import os
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import cudnn_ctypes as cudnn
from conformance import targets
from conformance.diagnosis.examine import installation_problems
from conformance.errors import UsageError, explain
from conformance.results import OPENING, Result, Run
from conformance.running import startup
from conformance.running.workers import START_SECONDS, Crash, NotRun, Workers
from conformance.system import limits
from conformance.system.environment import describe_cudnn, describe_host
from conformance.targets.base import Target
from cudnn_ctypes._internal.machine import cuda, loader

MOST_WORKERS = 16
WORKER_BYTES = 2**30  # of host memory, and of GPU memory with a context
HOST_SIDE = "numpy+host"  # the numpy target, with the host/ cases on the real libcudnn
_CPU_TARGETS = ("numpy", "torch-cpu")
_OPTIONAL_PACKAGES = {"torch": "PyTorch", "cupy": "CuPy", "triton": "Triton"}


class Setup(NamedTuple):
    """What the command line says about where and how to run."""

    target: str = "cudnn"
    library: Path | None = None
    device: int | None = None
    jobs: int | None = None
    allow_cpu: bool = False
    strict: bool = False


class Session(NamedTuple):
    run: Run
    workers: Workers | None  # None if nothing can be tested; `run` says why
    target: str  # for `worker_target`


@functools.cache
def worker_target(name: str) -> Target:
    try:
        target = targets.load("numpy" if name == HOST_SIDE else name)
    except cudnn.Error as error:
        if "CUDA_ERROR_OUT_OF_MEMORY" in str(error) or "ALLOC" in getattr(error, "status_name", ""):
            raise MemoryError(str(error)) from error
        raise
    target.has_host_side |= name == HOST_SIDE
    return target


class _Opened(NamedTuple):
    target: str | None
    facts: dict[str, Any] = {}  # noqa: RUF012
    untested: str = ""
    is_broken: bool = False
    gpu_bytes: int | None = None


def _open(setup: Setup) -> _Opened:
    try:
        target = worker_target(setup.target)
        facts, free = target.describe(), None
        if target.uses_gpu:
            with cuda.device().active():
                free = cuda.call("cuMemGetInfo")[0]
        return _Opened(setup.target, facts, gpu_bytes=free)
    except cudnn.NoDeviceError as error:
        facts = describe_cudnn(None) if setup.target in targets.CUDNN_TARGETS else {}
        if not (facts and setup.allow_cpu):
            return _Opened(None, facts, f"There is no GPU to test: {error}.")
        ran = "Only libcudnn's host side and the numpy target were checked."
        return _Opened(HOST_SIDE, facts, f"cuDNN's kernels did not run: {error}. {ran}")


def _try_to_open(setup: Setup) -> _Opened | UsageError:
    """Runs in a worker, because a broken installation can abort the process."""
    try:
        return _open(setup)
    except UsageError as error:
        return error
    except MemoryError:
        raise
    except (cudnn.LibraryNotFoundError, NotImplementedError) as error:
        return _Opened(None, untested=str(error))
    except cudnn.Error as error:
        if "CUDA_ERROR_DEVICE_UNAVAILABLE" in str(error):
            return _Opened(None, untested=f"The GPU is taken, or its use is prohibited: {error}.")
        return _Opened(None, untested=f"{error} See `cudnn-conformance report`.", is_broken=True)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in _OPTIONAL_PACKAGES:
            return _Opened(None, untested=f"{_OPTIONAL_PACKAGES[error.name]} is not installed.")
        return _Opened(None, untested=traceback.format_exc(), is_broken=True)


def _count_devices(_: None) -> int:
    try:
        return len(cuda.device_infos())
    except cudnn.DeviceError:
        return 0


def _is_exclusive(_: None) -> bool:
    try:
        return cuda.is_exclusive(0)  # `--device` makes its GPU the first
    except cudnn.DeviceError:
        return False


def _load_libraries() -> None:
    """What a worker can do before the GPU is known to have room for its context."""
    cuda.driver()
    loader.load()


def _ask(workers: Workers, function: Any, item: Any) -> Any:
    answers = []
    workers.run(function, [[item]], lambda _, answer: answers.append(answer), START_SECONDS)
    return answers[0]


def devices(option: str | None) -> list[int | None]:
    """The GPUs that `--device` names. None leaves the choice to CUDA, which takes the first."""
    if option is None:
        return [None]
    if option.lower() != "all" and not option.isdecimal():
        raise UsageError(f"--device takes a GPU's number or 'all', not {option!r}")
    count = 0
    with Workers(1, {}) as workers, contextlib.suppress(KeyboardInterrupt):
        count = _ask(workers, _count_devices, None)
    if isinstance(count, Crash | NotRun) or not count:
        return [None]  # opening the target will say what is wrong, or be interrupted too
    if option.isdecimal() and int(option) >= count:
        raise UsageError(f"there is no device {option}: the driver shows {count} GPU(s)")
    return [int(option)] if option.isdecimal() else list(range(count))


def _variables(setup: Setup) -> dict[str, str]:
    variables = {loader.OVERRIDE: str(setup.library)} if setup.library else {}
    if setup.target in targets.CUDNN_TARGETS:  # they use one stream, and start three times sooner
        variables["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"
    if setup.device is not None:  # this way it holds for any target's own CUDA code too
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        own = visible.split(",")[setup.device] if visible else str(setup.device)
        variables["CUDA_VISIBLE_DEVICES"] = own
    return variables


@contextlib.contextmanager
def opened(setup: Setup, batches: int) -> Iterator[Session]:
    """Open a target for about that many batches.

    Ctrl-C or an exception within marks the run as interrupted, and keeps its results so far.
    """
    if setup.library and setup.target in targets.OWN_MODULES:
        raise UsageError(f"--library has no effect on the target {setup.target}")
    started = time.monotonic()
    run = Run(setup.target, describe_host(), strict=setup.strict)
    fitting = min(limits.cores(), MOST_WORKERS, limits.available_memory() // WORKER_BYTES)
    count = max(1, min(setup.jobs or fitting, batches))
    with Workers(count, _variables(setup)) as workers:
        state = _Opened(None)
        with _interruptible(run):
            state = _open_if_sound(workers, setup)
        _record(run, setup, state)
        workers.prepare = functools.partial(worker_target, state.target or "")
        with _interruptible(run):
            yield Session(run, workers if state.target else None, state.target or "")
    run.seconds = round(time.monotonic() - started, 2)


@contextlib.contextmanager
def _interruptible(run: Run) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except KeyboardInterrupt:
        run.complete = False
    except Exception as error:
        run.complete = False
        run.untested = f"{run.untested} It had to stop: {explain(error)}.".lstrip()


def _open_if_sound(workers: Workers, setup: Setup) -> _Opened:
    """Open the target, and meanwhile look for what `report` would call broken."""
    if setup.target not in targets.CUDNN_TARGETS:
        return _open_on(workers, setup)
    examiner = ThreadPoolExecutor(1)
    examination = examiner.submit(installation_problems, setup.library, setup.device or 0)
    examiner.shutdown(wait=False)
    state = _open_on(workers, setup)
    while not wait([examination], 0.1).done:
        if startup.stop_requests:
            raise KeyboardInterrupt
    # A --library that names no file is no installation.
    problems = [str(problem) for problem in examination.result() if problem.kind != "no-such-file"]
    if problems and not state.is_broken:
        text = "\n".join([*problems, "See `cudnn-conformance report`."])
        return _Opened(None, state.facts, text, is_broken=True)
    return state


def _open_on(workers: Workers, setup: Setup) -> _Opened:
    """Open the target in one worker, and lower the count of workers to what its GPU can take."""
    if workers.count > 1 and setup.target not in _CPU_TARGETS:
        if _ask(workers, _is_exclusive, None) is True:
            workers.count = 1
        if setup.target in targets.CUDNN_TARGETS:
            workers.start(_load_libraries)
        if setup.target not in targets.GPU_TARGETS:
            workers.stop()  # a user's module gets a process in which CUDA has not started
    state: _Opened | UsageError | Crash | NotRun = _ask(workers, _try_to_open, setup)
    if isinstance(state, UsageError):
        raise state
    if isinstance(state, Crash):
        return _Opened(None, untested=state.reason, is_broken=True)
    if isinstance(state, NotRun):
        return _Opened(None, untested=f"The target could not be opened: {state.reason}.")
    if state.gpu_bytes is not None and not setup.jobs:
        workers.count = min(workers.count, 1 + state.gpu_bytes // WORKER_BYTES)
    return state


def _record(run: Run, setup: Setup, state: _Opened) -> None:
    run.environment |= state.facts
    if setup.library:
        run.environment["library"] = str(setup.library)
    if setup.device is not None:
        run.environment["device"] = setup.device
    if state.is_broken:
        run.cases.append(Result(OPENING, "fail", message=state.untested))
    run.untested += "The target could not be opened." if state.is_broken else state.untested
    if state.target == HOST_SIDE:
        run.target = "numpy"

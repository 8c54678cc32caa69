"""What the GPU benchmarks share."""

import statistics
import time

import torch
from rich.console import Console
from rich.progress import track

import cudnn_ctypes as cudnn


def random(shape, dtype, layout):
    x = torch.randn(shape, device="cuda", dtype=dtype)
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if layout == "NHWC" else x


def heading(title):
    version = cudnn.raw.cudnnGetVersion()
    print(
        f"\n{title}\n{torch.cuda.get_device_name()}, cuDNN {version}, PyTorch {torch.__version__}\n"
    )


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def with_bar(items):
    console = Console(stderr=True)
    return track(
        list(items), "Timing", console=console, transient=True, disable=not console.is_terminal
    )


def host_microseconds(calls, rounds=15, count=400, weights=None, waits=False):
    """The host's time for each of `calls`: the median of rounds that take turns.

    `weights` has those that stand for several calls. With `waits`, the GPU must also finish.
    """
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            call()
            torch.cuda.synchronize()  # the queue of launches must never fill
            start = time.perf_counter()
            for _ in range(count // (weights or {}).get(name, 1)):
                call()
            if waits:
                torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / count * 1e6)
    return {name: statistics.median(values) for name, values in times.items()}


def gpu_microseconds(calls, rounds=5, count=8):
    """The GPU's time for each of `calls`, by events: the median of rounds that take turns."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            call()
            torch.cuda._sleep(400_000)  # lets the host get ahead
            start.record()
            for _ in range(count):
                call()
            end.record()
            end.synchronize()
            times[name].append(start.elapsed_time(end) / count * 1e3)
    return {name: statistics.median(values) for name, values in times.items()}

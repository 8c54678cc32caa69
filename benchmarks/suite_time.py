"""The whole command's time and its workers' memory, and a sweep beside torch.testing's check.

Arguments name the parts: run, graph, sweep (these need a GPU, and sweep PyTorch), and numpy.
"""

import contextlib
import sys
import tempfile
import time

import psutil
from rich.progress import track

SWEPT = ["sigmoid", "tanh", "relu", "clipped_relu", "elu", "swish"]


def command(*arguments):
    """Run the suite, and report its wall time and the most memory that one worker had to itself."""
    start, peak = time.perf_counter(), 0
    words = [sys.executable, "-m", "conformance", *arguments]
    with tempfile.TemporaryFile("w+") as out, psutil.Popen(words, stdout=out) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                for child in process.children(recursive=True):
                    memory = child.memory_info()
                    peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        out.seek(0)
        verdict = out.read().splitlines()[-1]
    print(f"{' '.join(arguments)}: {seconds:.1f} s, {peak / 2**20:.0f} MiB a worker. {verdict}")
    return seconds


def assert_close_seconds(sampled=16):
    """The float32 tanh sweep through torch.testing, on all cores: every 16th block, scaled up."""
    import torch

    import cudnn_ctypes as cudnn

    def check(block):
        bits = torch.arange(block * 2**24 - 2**31, (block + 1) * 2**24 - 2**31).int()
        x = bits.view(torch.float32)
        actual = cudnn.activation(x.cuda(), "tanh").cpu()
        torch.testing.assert_close(actual, x.double().tanh().float(), equal_nan=True)

    check(0)
    start = time.perf_counter()
    for block in track(range(7, 256, sampled), "assert_close", transient=True):
        check(block)
    return (time.perf_counter() - start) * sampled


def sweep():
    one = command("sweep", "tanh", "--dtype", "float32")
    each = command("sweep", *SWEPT, "--dtype", "float32") / len(SWEPT)
    rival = assert_close_seconds()
    print(f"Per function: {one:.1f} s alone, {each:.1f} s among six. assert_close: {rival:.0f} s.")
    print(f"Ratio: {rival / one:.1f} alone, {rival / each:.1f} among six.")


if __name__ == "__main__":
    parts = {
        "run": lambda: command("run"),
        "graph": lambda: command("run", "--target", "cudnn-graph"),
        "sweep": sweep,
        "numpy": lambda: command("run", "--target", "numpy", "--jobs", "2"),
    }
    for part in sys.argv[1:] or parts:
        parts[part]()

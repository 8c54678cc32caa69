"""Host time for one call on a tiny array, beside a C loop, PyTorch and CuPy.

Needs a GPU, a C compiler, PyTorch, CuPy, Numba and JAX.
"""

import ctypes
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import cupy
import torch
from operations import Bare, operations
from timing import header, heading, host_microseconds, row, with_bar

import cudnn_ctypes as cudnn

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
SHAPE, IN_C = (2, 3, 6, 10), 100


def c_loop():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("floor.c"), f"{folder}/floor.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library).repeat


def kinds():
    import jax.numpy as jnp
    import numba.cuda

    return {
        "PyTorch": lambda t: t,
        "CuPy": cupy.from_dlpack,
        "own": lambda t: cudnn.to_device(t.cpu().numpy()),
        "Numba": lambda t: numba.cuda.to_device(t.cpu().numpy()),
        "JAX": lambda t: jnp.asarray(t.cpu().numpy()),
    }


def written_out(function, arguments, out):
    """The call as a user writes it, with no unpacking of arguments to pay for."""
    names = {f"a{i}": value for i, value in enumerate(arguments)}
    return eval(f"lambda: f({', '.join(names)}, out=out)", {"f": function, "out": out, **names})


def calls():
    heading("Host time for one call, in us: bound / one-shot with out=")
    repeat, converters = c_loop(), kinds()
    header("operation", "C loop", "PyTorch", "CuPy", *(f"on {kind} arrays" for kind in converters))
    for name, operation in with_bar(operations(SHAPE, torch.float32).items()):
        bare = Bare(*operation.bare)
        words = (ctypes.c_ssize_t * 12)(*bare.words)
        rivals = {"torch": operation.torch_call, "cupy": operation.cupy_call or (lambda: None)}
        for kind, convert in converters.items():
            *inputs, out = operation.tensors
            arguments = [*map(convert, inputs), *operation.options]
            out = converters["own" if kind == "JAX" else kind](out)
            rivals[kind, "bound"] = cudnn.bind(operation.function, *arguments, out=out)
            rivals[kind, "once"] = written_out(operation.function, arguments, out)
        times = host_microseconds(rivals)
        in_c = {"C": lambda: repeat(bare.function, words, IN_C)}  # noqa: B023
        floor = host_microseconds(in_c, count=4)["C"] / IN_C
        ours = (f"{times[kind, 'bound']:.2f} / {times[kind, 'once']:.2f}" for kind in converters)
        ufunc = f"{times['cupy']:.2f}" if operation.cupy_call else ""
        row(name, f"{floor:.2f}", f"{times['torch']:.2f}", ufunc, *ours)


def uncached():
    heading("Host time for tanh on PyTorch arrays where the caches help less, in us")
    x, out = torch.randn(2, 4096, 64, device="cuda")
    rows = itertools.cycle(list(zip(x, out, strict=True)))
    sizes = itertools.cycle([(x.view(-1)[:n], out.view(-1)[:n]) for n in range(1, 4097)])
    small = x[0]
    cases = {
        "a new output": lambda f: f(small, None),
        "new addresses on every call": lambda f: f(*next(rows)),
        "a new shape on every call": lambda f: f(*next(sizes)),
    }
    header("call", "cudnn_ctypes", "PyTorch")
    for name, case in cases.items():
        times = host_microseconds(
            {
                "ours": lambda: case(lambda a, b: cudnn.activation(a, "tanh", out=b)),  # noqa: B023
                "torch": lambda: case(lambda a, b: torch.tanh(a, out=b)),  # noqa: B023
            }
        )
        row(name, f"{times['ours']:.1f}", f"{times['torch']:.1f}")


def imports():
    print()
    for statement in "import cudnn_ctypes", "from cudnn_ctypes import activation":
        code = f"import numpy, time; t = time.time(); {statement}; print(time.time() - t)"
        seconds = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
        print(f"`{statement}` after NumPy: {statistics.median(seconds) * 1e3:.0f} ms")


if __name__ == "__main__":
    calls()
    uncached()
    imports()

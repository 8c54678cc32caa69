"""Host time for one call on tiny arrays, beside PyTorch, CuPy and a C loop.

Arguments name the parts: forms, bound, others and imports. Needs a GPU, a C compiler, PyTorch and
CuPy, and for `others` Numba and JAX.
"""

import functools
import itertools
import os
import statistics
import subprocess
import sys

import cupy
import floor
from operations import KINDS, OPERATIONS
from timing import header, heading, host_microseconds, row, with_bar

import cudnn_ctypes as cudnn

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
SHAPE = (2, 3, 6, 10)
ROUNDS = 9
# For each form: the sets of arrays that it goes through, and the calls in a round.
FORMS = {
    "the same arrays, with `out=`": (1, 200),
    "a new output": (1, 200),
    "new addresses on every call": (50, 200),
    "a new shape on every call": (ROUNDS * 9, 8),  # one more call starts each round
}


def in_turn(call, sets, *first):
    """Each call takes the next set of arrays, with no Python code in between."""
    return itertools.starmap(call, itertools.cycle([(*first, *item) for item in sets])).__next__


def timed_form(name, form):
    operation, (sets, count) = OPERATIONS[name], FORMS[form]
    unseen = ((2, 3, *plane) for plane in itertools.product(range(4, 44), range(11, 23)))
    shapes = unseen if "shape" in form else itertools.repeat(SHAPE)

    def arrays(kind):
        return [operation.arrays(next(shapes), kind, "output" not in form) for _ in range(sets)]

    calls = {"torch": in_turn(operation.theirs, arrays("PyTorch"))}
    calls |= {kind: in_turn(operation.ours, arrays(kind), operation.function) for kind in KINDS}
    if name == "tanh":
        calls["cupy"] = in_turn(lambda x, out: cupy.tanh(x, out=out), arrays("CuPy"))
    return host_microseconds(calls, ROUNDS, count)


def forms():
    heading("Host time for one call, in us: PyTorch's own / ours on PyTorch, CuPy and own arrays")
    header("operation", *FORMS)
    for name in with_bar(OPERATIONS):
        times = [timed_form(name, form) for form in FORMS]
        ours = (", ".join(_rounded(time[kind]) for kind in KINDS) for time in times)
        row(
            name, *(f"{_rounded(t['torch'])} / {text}" for t, text in zip(times, ours, strict=True))
        )
        if "cupy" in times[0]:
            row(f"CuPy's own {name}", *(_rounded(time["cupy"]) for time in times))


def _rounded(time):
    return f"{time:.1f}" if time < 100 else f"{time:.0f}"


def bound():
    heading("Host time for a bound call, in us, and beyond the C loop for each launch")
    header("operation", "launches", "C loop", "PyTorch", *(f"on {kind} arrays" for kind in KINDS))
    for name, operation in with_bar(OPERATIONS.items()):
        bind = functools.partial(operation.ours, functools.partial(cudnn.bind, operation.function))
        calls = {kind: bind(*operation.arrays(SHAPE, kind)) for kind in KINDS}
        calls["torch"] = in_turn(operation.theirs, [operation.arrays(SHAPE)])
        loop, launches = floor.c_loop(functools.partial(bind, *operation.arrays(SHAPE, "own")))
        times = host_microseconds(calls | {"C": loop}, weights={"C": floor.REPEATS}, count=200)
        ours = (f"{times[k]:.1f} ({(times[k] - times['C']) / launches:+.1f})" for k in KINDS)
        row(name, launches, f"{times['C']:.1f}", f"{times['torch']:.1f}", *ours)


def others():
    import jax.numpy as jnp
    import numba.cuda

    heading("Host time for tanh on other libraries' arrays, in us")
    header("input", "bound", "one-shot")
    x, out = OPERATIONS["tanh"].arrays(SHAPE, "own")
    for name, convert in ("Numba", numba.cuda.to_device), ("JAX", jnp.asarray):
        call = functools.partial(cudnn.activation, convert(x.numpy()), "tanh", out=out)
        times = host_microseconds({0: cudnn.bind(call.func, *call.args, out=out), 1: call})
        row(name, *map(_rounded, times.values()))


def imports():
    print()
    for statement in "import cudnn_ctypes", "from cudnn_ctypes import activation":
        code = f"import numpy, time; t = time.time(); {statement}; print(time.time() - t)"
        seconds = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
        print(f"`{statement}` after NumPy: {statistics.median(seconds) * 1e3:.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (forms, bound, others, imports)}
    for name in sys.argv[1:] or parts:
        parts[name]()

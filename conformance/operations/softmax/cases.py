"""The softmax cases."""

from collections.abc import Iterator
from itertools import product

from conformance.cases.blended import (
    BLENDS,
    DIRECTIONS,
    EDGE_SIZES,
    MIXED_LAYOUTS,
    SAME_LAYOUTS,
    VIEW_LAYOUTS,
)
from conformance.cases.case import Case
from conformance.cases.data import GROUPED, SPECIAL
from conformance.cases.numerics import FLOATS
from conformance.cases.operation import Operation

ALGORITHMS = ("accurate", "log", "fast")

_TAME_DATA = ("positive", "ties", "small", "subnormal", "nan", "masked")
_WILD_DATA = ("tails", "wide", "huge", "shifted", "special", "lowest")  # beyond "fast"
# The shortest row of each of cuDNN's kernels, as a profiler names them on 9.19. Rows with gaps
# and float64 have one kernel each, and float32 has more for long instances.
_KERNEL_ROWS = (1, 2, 3, 5, 9, 17, 33, 65, 129, 257, 513)
_LONG_INSTANCES = (8193, 16385, 24577, 32769, 65535)


def default(operation: Operation) -> Iterator[Case]:
    for algorithm, direction, dtype in product(ALGORITHMS, DIRECTIONS, FLOATS):
        base = Case(operation, algorithm, direction, dtype, (2, 5, 3, 7))
        for n in (*EDGE_SIZES, 16, 64, 128, 2047, 2049, 4097):
            yield base.but((3, n, 1, 1))
            yield base.but((2, n, 1, 3))
            yield base.but((2, 3, 1, n), axis="instance")
        for shape in (1, 20011, 1, 1), (1, 3001, 2, 1), (65537, 2, 1, 1), (1, 2, 257, 257):
            yield base.but(shape, data="positive")
        for data in _TAME_DATA + (() if algorithm == "fast" else _WILD_DATA):
            for shape in (67, 4, 1, 1), (4, 6, 5, 7), (9, 40, 1, 1):
                yield base.but(shape, data=data)
        for axis in 1, "instance":
            for source, result in SAME_LAYOUTS + MIXED_LAYOUTS[:2]:
                yield base.but(axis=axis, in_=source, out=result)
            for source, result in SAME_LAYOUTS[:2]:
                yield base.but((2, 5, 2, 3, 4), axis=axis, in_=source, out=result)
                yield base.but((1, 300, 2, 2, 2), axis=axis, in_=source, out=result)
            for alpha, beta in BLENDS:
                yield base.but(axis=axis, alpha=alpha, beta=beta)
                yield base.but((2, 300, 2, 2), axis=axis, alpha=alpha, beta=beta)
            yield base.but((5, 40, 1, 1), axis=axis, in_="spaced", out="spaced")
            yield base.but(axis=axis, inplace=True)
            yield base.but((2, 1500, 1, 2), axis=axis, inplace=True)
            yield base.but((2, 5, 2, 3, 4), axis=axis)
        for source, result in MIXED_LAYOUTS[2:] + VIEW_LAYOUTS:
            yield base.but(in_=source, out=result)
        yield from (base.but(axis=axis) for axis in (0, 2, 3))
        yield from _special_values(base)
        if direction == "backward":
            yield base.but(dy="subnormal")
            for shape, data in product(((14, 33, 1, 1), (2, 9, 1, 7)), ("typical", *GROUPED)):
                yield base.but(shape, data=data, chained=True)
    yield Case(
        operation, "accurate", "forward", "int8", (8, 2, 1, 1), {"alpha": 100.0, "data": "ties"}
    )


def _special_values(base: Case) -> Iterator[Case]:
    """Each special pattern on each kernel."""
    has_long_kernels = base.dtype == "float32" and not base.is_gradient
    for data in SPECIAL:
        if base.mode == "fast" and data not in (*_TAME_DATA, *GROUPED):
            continue
        case, rows = base.but(data=data), len(GROUPED[data]) if data in GROUPED else 2
        for n in (3, 513) if base.dtype == "float64" else _KERNEL_ROWS:
            yield case.but((rows, n, 1, 1))
        for n in (513, *_LONG_INSTANCES) if has_long_kernels else (513,):
            yield case.but((rows, n, 1, 1), axis="instance")
        yield from (case.but((2, n, 1, 7)) for n in (3, 77))

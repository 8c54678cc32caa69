"""The softmax cases."""

from collections.abc import Iterator
from itertools import product

from conformance.case import Case, Operation
from conformance.numerics import FLOATS
from conformance.options import BLENDS, EDGE_SIZES, MIXED_LAYOUTS, SAME_LAYOUTS, VIEW_LAYOUTS

ALGORITHMS = ("accurate", "log", "fast")

_TAME_DATA = ("positive", "ties", "small", "subnormal", "nan", "masked")
_WILD_DATA = ("tails", "wide", "huge", "shifted", "special", "lowest")  # beyond "fast"


def default(operation: Operation) -> Iterator[Case]:
    for algorithm, backward, dtype in product(ALGORITHMS, (False, True), FLOATS):
        base = Case(operation, algorithm, backward, dtype, (2, 5, 3, 7))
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
        if backward:
            yield base.but(dy="subnormal")
    yield Case(operation, "accurate", False, "int8", (8, 2, 1, 1), {"alpha": 100.0, "data": "ties"})

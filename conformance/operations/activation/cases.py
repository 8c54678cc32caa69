"""The activation cases."""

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
from conformance.cases.data import INTEGER_PATTERNS, SPECIAL
from conformance.cases.numerics import FLOATS
from conformance.cases.operation import Operation

# Each mode's coefficients. An id that gives none gets the first.
COEFFICIENTS: dict[str, list[tuple[float, ...]]] = {
    "sigmoid": [()],
    "tanh": [()],
    "relu": [()],
    "clipped_relu": [(6.0,), (0.7,)],
    "elu": [(1.0,), (1.6733,), (-0.5,)],
    "swish": [(1.0,), (1.702,), (-0.5,)],
    "identity": [()],
    "abs": [()],
    "softplus": [()],
    "leaky_relu": [(0.01,), (3.0,)],
    "power": [(1.0, 0.5, 2.0), (4.5, 1.0, -0.75), (0.0, 1.0, 3.0)],
    "scaled_tanh": [(0.6667, 1.7159)],
    "exp": [()],
    "gelu": [()],
    "gelu_tanh": [()],
}
LEGACY_MODES = tuple(COEFFICIENTS)[:6]
INTEGER_MODES = ("relu", "clipped_relu")

_DATA = ("typical", "ties", "small", "subnormal", "tails", "wide", "special", "nan", "huge")
_SHAPE = (2, 5, 7, 9)
_SHAPES = [
    *((1, 1, 1, n) for n in (*EDGE_SIZES, 4097, 65535, 65537)),
    (3, 5, 7),
    (2, 3, 4, 5, 3),
    (2, 2, 3, 2, 3, 2, 2, 3),
    (77,),
]


def default(operation: Operation) -> Iterator[Case]:
    for mode, direction, dtype in product(COEFFICIENTS, DIRECTIONS, FLOATS):
        for index, coef in enumerate(COEFFICIENTS[mode]):
            base = Case(operation, mode, direction, dtype, _SHAPE, {"coef": coef})
            yield from (base.but((2, 4, 16, 33), data=data) for data in _DATA)
            yield base.but((2, 4, 16, 33), nan="ignore", data="special")
            yield from (base.but(alpha=alpha, beta=beta) for alpha, beta in BLENDS)
            if direction == "backward":
                yield base.but(dy="subnormal")
            if index == 0:
                yield from _placements(base)
                yield from _special_values(base)
    for mode, dtype in ("elu", "float16"), ("swish", "float32"):  # the wrapper changes engines
        settings = {"coef": (1.0,), "data": "special"}
        yield Case(operation, mode, "forward", dtype, (2**22 + 4099,), settings)
    for mode in INTEGER_MODES:
        base = Case(operation, mode, "forward", "int8", _SHAPE, {"coef": COEFFICIENTS[mode][0]})
        yield from (base.but(data=data) for data in INTEGER_PATTERNS if data != "typical")
        yield from (base.but(alpha=alpha, beta=beta) for alpha, beta in BLENDS)
        yield from _placements(base)


def _special_values(base: Case) -> Iterator[Case]:
    """Each special pattern on each kernel. The legacy call's goes by the rank, and not the size."""
    for data in SPECIAL:
        yield base.but((2, 4, 16, 33), data=data)
        if base.mode in LEGACY_MODES:
            yield base.but((2, 3, 4, 33), in_="sliced", out="sliced", data=data)
            yield base.but((2, 2, 2, 2, 33), in_="sliced", out="sliced", data=data)
    if base.is_gradient:
        for data in "typical", "tails", "special", "filled":
            yield base.but((2, 4, 16, 33), data=data, chained=True)


def _placements(base: Case) -> Iterator[Case]:
    """Where the data lies, which a kernel's indexing must get right whatever the values."""
    is_legacy = base.mode in LEGACY_MODES
    for source, result in [*SAME_LAYOUTS, *MIXED_LAYOUTS, *VIEW_LAYOUTS][:: 1 if is_legacy else 3]:
        yield base.but(in_=source, out=result)
    yield base.but(inplace=True)
    yield base.but(inplace=True, alpha=0.5, beta=0.25)
    if not base.format.is_integer:
        yield base.but(alpha=0.0, data="nan")
    if not is_legacy:
        yield from (base.but(shape) for shape in _SHAPES[:-7:6])
        return
    yield from (base.but(shape) for shape in _SHAPES)
    for layout in "nhwc", "sliced", "offset":
        yield base.but(in_=layout, out=layout, inplace=True)
        yield base.but(in_=layout, out=layout, alpha=-1.7, beta=0.6)
        yield base.but((2, 3, 4, 5, 3), in_=layout, out=layout)
        yield base.but((3, 33, 2, 65), in_=layout, out=layout)
    if base.mode == "relu":  # past each limit of a launch grid
        for shape in (65537, 1, 1, 2), (1, 65537, 1, 2), (1, 1, 65537, 2), (1, 3, 5, 70001):
            yield base.but(shape, in_="stepped", out="stepped")


def large(operation: Operation) -> Iterator[Case]:
    for size in 2**30 + 1, 2**31 - 2**20, 2**31 - 1, 2**31 + 1:
        yield Case(operation, "relu", "forward", "float16", (1, 1, 1, size), {"inplace": True})

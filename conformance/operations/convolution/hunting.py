"""Drawing convolutions at random, and making them simpler."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace

from conformance.cases.case import Case
from conformance.cases.engines import PRECOMPILED
from conformance.cases.layouts import MISALIGNED, PACKED
from conformance.cases.numerics import Ints
from conformance.cases.operation import Operation
from conformance.cases.shapes import lessened, log_uniform, random_shape
from conformance.operations.convolution import causes, geometry
from conformance.operations.convolution.cases import EXACT_BLENDS, NARROW, NOT_FOR_FILTERS
from conformance.operations.convolution.geometry import BACKWARD_DATA, DIRECTIONS, FORWARD, Axis

MOST_PRODUCTS = 2**32  # the slowest engines then take tens of milliseconds
MOST_GROUPS = 128  # many engines launch several kernels for each
MOST_SERIAL = 2**19  # terms times groups, which a plain engine adds one after another
MOST_PLANE = 2**20  # pixels of dx, on each of which one engine spends a microsecond
MOST_TAPS = 2**26  # windows times taps times channels, which the reference copies
_ODD_LAYOUTS = NOT_FOR_FILTERS + MISALIGNED


def random_case(operation: Operation, chance: random.Random, size: int) -> Case:
    """The directions get equal shares, since each has engines of its own."""
    direction = chance.choice(DIRECTIONS)
    dtype = chance.choice(NARROW * 6 + ("float64",) + ("int8",) * (direction == FORWARD))
    groups = chance.choice(
        (1, 1, 1, 1, 1, log_uniform(chance, 8, 2), _channels(chance, MOST_GROUPS))
    )
    is_depthwise = groups > 8 and chance.random() < 0.7
    each, filters = (1, chance.choice((1, 1, 2))) if is_depthwise else _widths(chance, groups)
    count = chance.choice((1, 2, 2, 2, 2, 3))
    kinds = [_random_axis(chance, count) for _ in range(count)]
    kinds = kinds[:1] * count if chance.random() < 0.5 else kinds
    taps = math.prod(axis.window for axis in kinds) * each * groups
    room = max(size, 2**12) // (groups * max(each, filters))
    room = max(1, min(room, MOST_TAPS // taps, MOST_PRODUCTS // (taps * filters)))
    images = log_uniform(chance, min(room, chance.choice((4, 64))))
    plane = _plane(chance, room // images, count)
    sizes = (max(n, a.span - a.before - a.after) for n, a in zip(plane, kinds, strict=True))
    _, window, stride, before, after, dilation = zip(*kinds, strict=True)
    settings = {"filters": filters * groups, "groups": groups, "window": window, "stride": stride}
    settings |= {"padding": before, "padding_after": after, "dilation": dilation}
    case = Case(operation, "plain", direction, dtype, (images, each * groups, *sizes), settings)
    is_affordable = geometry.products(case) <= 2 * min(MOST_PRODUCTS, MOST_TAPS * filters)
    is_affordable &= geometry.terms(case) * groups <= MOST_SERIAL
    is_affordable &= direction != BACKWARD_DATA or math.prod(case.shape[2:]) <= MOST_PLANE
    return case if is_affordable else random_case(operation, chance, size)


def _channels(chance: random.Random, most: int = 512) -> int:
    """Most engines want multiples of 4 or 8."""
    unit = min(most, chance.choice((1, 4, 8, 8, 16, 32)))
    return unit * log_uniform(chance, most // unit)


def _widths(chance: random.Random, groups: int) -> tuple[int, int]:
    if groups > 1 and chance.random() < 0.4:  # as in ResNeXt, which has kernels of its own
        return (width := chance.choice((2, 4, 4, 8, 16, 32))), width
    most = max(4, 512 // groups)
    return _channels(chance, most), _channels(chance, most)


def _random_axis(chance: random.Random, count: int) -> Axis:
    longest = {1: 200, 2: 16, 3: 5}[count]
    window = chance.choice((1, 2, 3, 3, 3, 5, log_uniform(chance, longest)))
    stride = chance.choice((1, 1, 1, 1, 2, 2, log_uniform(chance, 10)))
    span = chance.randint(window, window + 40)  # hardware keeps it in a field of a few bits
    wide = log_uniform(chance, 2 * longest), max(1, span // max(1, window - 1))
    dilation = chance.choice((1, 1, 1, 1, log_uniform(chance, 4), *wide))
    full = (window - 1) * dilation
    before = chance.choice((0, full // 2, full // 2, full, full, chance.randint(0, full + 4)))
    after = before if chance.random() < 0.9 else chance.choice((0, chance.randint(0, full + 1)))
    return Axis(0, window, stride, before, after, dilation)


def _plane(chance: random.Random, size: int, count: int) -> Ints:
    if chance.random() < 0.3:
        return random_shape(chance, size, count)
    side = size ** (1 / count)
    return tuple(max(1, round(side * chance.uniform(0.6, 1.4))) for _ in range(count))


def varied(chance: random.Random, case: Case, is_small: bool) -> Case:
    layout = other = chance.choice(PACKED)
    if (oddness := chance.random()) < 0.06:
        layout = chance.choice(_ODD_LAYOUTS)
        other = chance.choice((layout, layout, other))
    elif oddness < 0.09:
        other = chance.choice(PACKED + _ODD_LAYOUTS)
    case = case.but(in_=layout, out=other, tf32=case.dtype == "float32" and chance.random() < 0.5)
    if {layout, other} & set(NOT_FOR_FILTERS):
        case = case.but(w=chance.choice(PACKED))
    if not case.is_gradient and not case.format.is_integer and chance.random() < 0.25:
        case = case.but(bias=True, activation=chance.choice((None, "relu")))
    elif chance.random() < 0.15:
        alpha, beta = chance.choice(EXACT_BLENDS)
        case = case.but(alpha=alpha, beta=beta)
    if causes.may_fault(case):
        case = causes.channels_last(case)
    # Compiling takes a hundred times as long as all the rest.
    engine = None if chance.random() < 0.05 else PRECOMPILED
    draws = engine and is_small and case["groups"] <= 8 and chance.random() < 0.3  # some crawl
    return case.but(engine=engine, knobs=2 if draws else 0)


def simpler(case: Case) -> Iterator[Case]:
    (images, channels, *plane), filters, groups = case.shape, case["filters"], case["groups"]
    yield replace(case, dtype="float16").but(tf32=False)
    for name in "bias", "activation", "tf32", "padding_after", "groups", "w":
        yield case.but(None, **{name: case.operation.options[name].default})
    for (fewer,) in lessened((groups,), 1):
        shape = images, channels // groups * fewer, *plane
        yield case.but(shape, filters=filters // groups * fewer, groups=fewer)
    yield from (case.but(filters=n * groups) for (n,) in lessened((filters // groups,), 1))
    stride, before, _, dilation, _ = geometry.settings(case)
    for name, values, least in (
        *(("window", case["window"], 1), ("stride", stride, 1)),
        *(("padding", before, 0), ("dilation", dilation, 1)),
    ):
        yield from (case.but(None, **{name: fewer}) for fewer in lessened(values, least))

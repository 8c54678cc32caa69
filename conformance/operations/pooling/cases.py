"""The pooling cases."""

from collections.abc import Iterator
from itertools import product

from conformance.cases.blended import (
    BLENDS,
    DIRECTIONS,
    MIXED_LAYOUTS,
    SAME_LAYOUTS,
    VIEW_LAYOUTS,
)
from conformance.cases.case import Case
from conformance.cases.data import GROUPED, INTEGER_PATTERNS, SPECIAL
from conformance.cases.numerics import FLOATS
from conformance.cases.operation import Operation
from conformance.cases.options import sizes

# "max" is cuDNN's deterministic maximum, and "max_plain" the one whose gradient may vary.
MODES = ("max", "max_plain", "average_include_padding", "average_exclude_padding")

# Each line is a shape, a window, a stride, a padding, and perhaps "ceil".
_USUAL = """
    2x8x9x11        3x3     2x2     1x1
    2x3x7x40        2x33    1x3     1x5
    2x8x5x6x7       2x3x2   2x1x2   1x1x0
"""
_GEOMETRIES = """
    2x8x17          3       2       1
    2x3x18          4       3       2       ceil
    1x2x700         257     5       100
    1x1x1x1         1x1     1x1     0x0
    2x8x8x8         2x2     2x2     0x0
    2x16x13x13      3x3     1x1     1x1
    2x8x7x7         7x7     1x1     0x0
    2x8x11x14       3x5     2x3     0x2
    2x8x14x11       5x2     1x4     2x1
    2x5x10x9        2x2     3x4     0x0
    2x8x5x6         4x4     1x1     3x3
    2x8x3x2         5x4     1x1     1x2
    2x8x10x12       3x3     2x2     0x0     ceil
    2x8x6x9         3x4     2x3     1x1     ceil
    2x3x5x5         2x2     2x2     1x1     ceil
    1x4x2x3         3x4     2x2     0x0     ceil
    1x2x33x65       2x2     1x1     0x0
    1x2x70x37       33x3    2x1     4x1
    1x2x3x130       1x31    1x1     0x15
    1x2x3x130       1x32    1x1     0x0
    1x2x2x600       2x255   1x7     1x127
    1x2x1x900       1x513   1x16    0x0     ceil
    1x2x48x48       48x48   1x1     0x0
    1x1x130x129     3x3     2x2     1x1
    1x33x5x5        3x3     2x2     1x1
    1x264x4x4       2x2     1x1     1x1
    257x1x3x3       2x2     1x1     0x0
    2x8x4x4x4       2x2x2   2x2x2   0x0x0
    1x8x6x9x8       3x3x3   2x2x2   1x1x1   ceil
    2x3x7x5x6       3x1x4   1x2x3   2x0x1
    1x8x3x9x9       1x3x3   2x2x2   0x1x1
    1x2x2x3x70      2x2x40  1x1x3   0x1x9
"""
# One geometry for each of cuDNN's kernels, as a profiler names them on 9.19.
_NCHW_KERNELS = """
    2x8x9x11        3x3     2x2     1x1
    2x1x13x13       3x3     2x2     1x1
    1x7x2x520       2x257   1x9     0x5
    2x8x5x6x7       2x3x2   2x1x2   1x1x0
"""
_NHWC_KERNELS = """
    2x8x8x8         2x2     2x2     0x0
    2x8x9x11        3x3     2x2     1x1
    2x8x5x6         4x4     1x1     3x3
    2x8x9x9         5x5     2x2     1x1
    2x8x7x7         7x7     1x1     0x0
    2x8x9x11        9x9     1x1     0x0
    2x8x5x6x7       2x3x2   2x1x2   1x1x0
"""
_GRID_LIMITS = """
    65536x1x4x4     2x2     2x2     0x0
    65537x1x2x2x2   2x2x2   1x1x1   0x0x0
    1x65537x2x2     2x2     1x1     0x0
    1x1x131075x2    2x2     2x2     0x0
    65536x1x1x40    1x33    1x7     0x0
"""
# AlexNet, GoogLeNet v1 and v3, and ResNet-50, as oneDNN's benchdnn lists them, at a small batch.
_MAX_NETWORKS = """
    2x96x55x55      3x3     2x2     0x0
    2x256x13x13     3x3     2x2     0x0
    2x192x28x28     3x3     1x1     1x1
    1x64x147x147    3x3     2x2     0x0
    1x64x112x112    3x3     2x2     0x0     ceil
"""
_AVERAGE_NETWORKS = """
    2x192x35x35     3x3     1x1     1x1
    2x2048x7x7      7x7     1x1     0x0
"""
_VOLUME_NETWORKS = """
    1x64x64x64x64   2x2x2   2x2x2   0x0x0
    1x64x16x112x112 1x3x3   2x2x2   0x1x1
"""
_WIDE_WINDOWS = """
    1x1x1x9000000   1x1025  1x1     0x0
    1x1x4096x4096   1x513   1x1     0x256
"""
_DATA = (
    "ties",
    "negative",
    "positive",
    "subnormal",
    "nan",
    "masked",
    "minus_inf",
    "lowest",
    "huge",
)


def _table(operation: Operation, text: str, mode: str, direction: str, dtype: str) -> list[Case]:
    cases = []
    for line in text.strip().splitlines():
        shape, window, stride, padding = map(sizes, line.split()[:4])
        options = {"window": window, "stride": stride, "padding": padding, "ceil": "ceil" in line}
        cases.append(Case(operation, mode, direction, dtype, shape, options))
    return cases


def _nhwc(case: Case) -> Case:
    return case.but(in_="nhwc", out="nhwc")


def default(operation: Operation) -> Iterator[Case]:
    for mode, direction, dtype in product(MODES, DIRECTIONS, (*FLOATS, "int8")):
        if direction == "backward" and dtype == "int8":
            continue
        for case in _table(operation, _GEOMETRIES, mode, direction, dtype):
            yield from (case, _nhwc(case))
        for case in _table(operation, _USUAL, mode, direction, dtype):
            yield from _variants(case)
        if dtype != "int8":
            nchw, nhwc = (
                _table(operation, text, mode, direction, dtype)
                for text in (_NCHW_KERNELS, _NHWC_KERNELS)
            )
            for case in (*nchw, *map(_nhwc, nhwc)):
                yield from _special_values(case)
    for direction in DIRECTIONS:
        for mode, text in ("max", _MAX_NETWORKS), ("average_include_padding", _AVERAGE_NETWORKS):
            yield from _table(operation, text, mode, direction, "float32")
            yield from map(_nhwc, _table(operation, text, mode, direction, "float16"))
        for mode in MODES[:3]:
            yield from _table(operation, _GRID_LIMITS, mode, direction, "float32")
    yield from map(_nhwc, _table(operation, _VOLUME_NETWORKS, "max", "forward", "float16"))
    yield from _table(operation, _WIDE_WINDOWS, "max", "forward", "float32")


def _special_values(base: Case) -> Iterator[Case]:
    if base.is_gradient and not base.mode.startswith("max"):  # this gradient does not depend on x
        yield from (base.but(dy="huge"), base.but(chained=True))
        return
    yield from (base.but(data=data) for data in SPECIAL)
    if base.is_gradient:
        yield from (base.but(data=data, chained=True) for data in ("ties", *GROUPED))
    elif base.mode == "max":
        yield base.but(nan="ignore", data="filled")


def _variants(base: Case) -> Iterator[Case]:
    is_max = base.mode.startswith("max")
    for case in base, _nhwc(base):
        yield case
        if base.is_gradient:
            yield case.but(dy="subnormal")
        if base.format.is_integer:
            yield from (case.but(data=data) for data in INTEGER_PATTERNS[1:])
        elif base.is_gradient and not is_max:  # this gradient does not depend on x
            yield from (case.but(data=data) for data in ("positive", "nan"))
        else:
            yield from (case.but(data=data) for data in (*_DATA, "special"))
            if not base.is_gradient:
                yield case.but(nan="ignore", data="nan")
        yield from (case.but(alpha=alpha, beta=beta) for alpha, beta in BLENDS)
    for source, result in SAME_LAYOUTS[1:] + MIXED_LAYOUTS + VIEW_LAYOUTS[: len(base.shape) - 1]:
        yield base.but(in_=source, out=result)
    yield base.but(in_="transposed", out="transposed", data="ties")
    yield base.but(in_="sliced", out="sliced", data="ties", alpha=0.3, beta=1.0)


def large(operation: Operation) -> Iterator[Case]:
    planes = """
        65536x1x32x32   2x2     2x2     0x0
        1x1x4096x4096   1x256   1x1     0x0
        1x1x32x320001   3x255   1x1     1x127
        1x1x1x70000000  1x31    1x1     0x0
        1x1x2x2x2300000 1x1x300 1x1x1   0x0x0
    """
    for mode, direction in product(MODES[:3], DIRECTIONS):
        yield from _table(operation, planes, mode, direction, "float32")
    yield from _table(operation, _VOLUME_NETWORKS, "max", "backward", "float32")

"""Drawing normalizations at random, and making them simpler."""

import random
from collections.abc import Iterator

from conformance.cases.case import Case
from conformance.cases.engines import PRECOMPILED
from conformance.cases.layouts import PACKED
from conformance.cases.operation import Operation
from conformance.cases.shapes import log_uniform, random_shape
from conformance.operations.norm import data, geometry

MOST_ELEMENTS = 2**22  # the CPU judges each engine's outputs
_LONGEST_SUM = 2**17  # beyond it the bounds show little
_LAYOUTS = (*PACKED, "transposed")  # none is misaligned, as each such fault stalls the whole GPU


def random_case(
    operation: Operation, chance: random.Random, dtype: str, direction: str, size: int
) -> Case:
    mode, size = chance.choice(geometry.MODES), min(size, MOST_ELEMENTS)
    unit = chance.choice((1, 4, 8, 8, 128 if mode not in geometry.BY_CHANNEL else 32))
    if mode in geometry.BY_CHANNEL:
        channels = unit * log_uniform(chance, max(1, min(size, 2048) // unit))
        images, *plane = random_shape(chance, max(1, size // channels), chance.choice((1, 3, 3, 4)))
        shape = images, channels, *plane
    else:
        width = unit * log_uniform(chance, max(1, min(size, 2**16) // unit))
        shape = *random_shape(chance, max(1, size // width), chance.randint(1, 2)), width
    dtype = "float32" if dtype == "float64" and mode != "batch" else dtype  # it has no engine
    case = Case(operation, mode, direction, dtype, shape)
    if geometry.group_size(case) > _LONGEST_SUM:
        return random_case(operation, chance, dtype, direction, size // 2)
    return case


def varied(chance: random.Random, case: Case, is_small: bool) -> Case:
    def maybe(is_possible: bool, share: float = 0.25) -> bool:
        return is_possible and chance.random() < share

    is_by_channel, is_forward = case.mode in geometry.BY_CHANNEL, not case.is_gradient
    layout = chance.choice(PACKED) if is_by_channel else "nchw"
    layout = chance.choice(_LAYOUTS) if maybe(is_small, 0.1) else layout
    inference = maybe(is_forward)
    return case.but(
        in_=layout,
        out=layout,
        inference=inference,
        running=maybe(case.mode == "batch" and is_forward and not inference, 0.7),
        no_bias=maybe(case.mode == "layer" and is_forward),
        wide_scale=maybe(not is_by_channel and case.format.dtype.itemsize == 2),
        epsilon=chance.choice((1e-5, 1e-5, 1e-6, 1e-3)),
        data=chance.choice(("typical", *data.PATTERNS)),
        engine=PRECOMPILED if maybe(case.mode == "batch", 0.9) else None,
        knobs=int(maybe(is_small and case.mode != "batch")),
    )


def simpler(case: Case) -> Iterator[Case]:
    for name, option in case.operation.options.items():
        if option.changes_inputs:
            yield case.but(None, **{name: option.default})
    yield case.but(in_="nchw", out="nchw")
    for axis, n in enumerate(case.shape):  # many engines take only multiples of 8
        for fewer in {8, n // 16 * 8} - {0}:
            yield case.but((*case.shape[:axis], fewer, *case.shape[axis + 1 :]))

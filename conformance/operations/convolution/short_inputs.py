"""A convolution's inputs in a reproducer. Their signs must cancel as those of `data` do."""

import math

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.operations.convolution import data, geometry
from conformance.reproduce.fills import Fill, scrambled

_SALTS = (0, 2**30)


def fills(case: Case, inputs: Arrays, length: int) -> dict[str, Fill]:
    if case["data"] not in data.INTEGER_PATTERNS:
        return {}
    factors = zip(geometry.PARTS[case.direction], _SALTS, strict=False)
    return {name: _signs(case, name, salt) for name, salt in factors if inputs[name].size > length}


def _signs(case: Case, name: str, salt: int) -> Fill:
    shape, threshold = case.tensors[name].shape, int(data.flipped_share(case) * 2**32)
    is_flipped = scrambled(shape, salt) < threshold
    array = np.resize(np.where(is_flipped, -1, 1).astype(case.format.dtype), shape)
    axes = data.checkered_axes(case, name)
    data.checker(case, array, axes)
    is_negative = f"scramble(i, {salt}) < {threshold}u"
    if places := [f"i / {math.prod(shape[axis + 1 :])} % {shape[axis]}" for axis in axes]:
        is_negative = f"(({is_negative}) + {' + '.join(places)}) % 2"
    return Fill(array, f"{is_negative} ? -1.0 : 1.0", {})

"""A program's inputs: each one as a formula in C++, and as the array that the formula gives.

An operation whose inputs have a structure to keep has a module `short_inputs`, with `fills`.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.data import PERIOD
from conformance.cases.numerics import Array, Ints

_LISTED_PER_SAMPLED = 4  # a sample is this much shorter than the longest list


class Fill(NamedTuple):
    array: Array
    formula: str  # for the element `i`, in row-major order
    tables: Mapping[str, Array]  # those that the formula reads


def scrambled(shape: Ints, salt: int = 0) -> Array:
    """What `scramble` in helpers.cu gives, for the elements up to where it repeats."""
    count = min(math.prod(shape), PERIOD)
    mixed = (np.arange(count, dtype=np.uint32) + np.uint32(salt)) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)
    result: Array = mixed ^ mixed >> 13
    return result


def listed(name: str, array: Array, index: str = "i") -> Fill:
    """The very values. What repeats along the outer axes is written once."""
    unit = array.view(f"u{array.itemsize}")
    while unit.ndim and (unit == unit[0]).all():
        unit = np.asarray(unit[0])
    index += f" % {unit.size}" * (unit.size < array.size)
    return Fill(
        array, f"{name}_values[{index}]", {f"{name}_values": unit.ravel().view(array.dtype)}
    )


def sample(array: Array, length: int) -> Array:
    """Some values of an array. They come from the same places in all arrays of one size."""
    count = length // _LISTED_PER_SAMPLED
    result: Array = array.flat[scrambled((count,), salt=1).astype(np.int64) % array.size]
    return result


def drawn(name: str, values: Array, shape: Ints, period: int | None = None) -> Fill:
    """A tensor in which each element is one of a few values. It may repeat with some period."""
    array = np.resize(
        values[scrambled((period,) if period else shape) % len(values)], period or shape
    )
    place = f"i % {period}" if period else "i"
    formula = f"{name}_values[scramble({place}) % {len(values)}]"
    return Fill(np.resize(array, shape) if period else array, formula, {f"{name}_values": values})


def shortened(name: str, array: Array, length: int) -> Fill:
    if array.size <= length:
        return listed(name, array)
    return drawn(name, sample(array, length), array.shape)


def fills_of(case: Case, inputs: Arrays, length: int) -> dict[str, Fill]:
    """Inputs like these. Each that has up to `length` elements stays as it is, if it can."""
    part = case.operation.part("short_inputs")
    own: dict[str, Fill] = part.fills(case, inputs, length) if part else {}
    return {name: own.get(name) or shortened(name, a, length) for name, a in inputs.items()}

"""Inputs of 1 and -1, whose sums are exact in any order. No term is 0, so none can go missing.

A long sum of random signs outgrows the integers that 16 bits hold, and rounding would hide a lost
term. So `exact` starts from signs that cancel (one input all 1, the other a checkerboard over the
axes that are summed), and flips as many at random as the output's type allows.
"""

import math

import numpy as np

from conformance.cases.blended import OUT
from conformance.cases.case import Case
from conformance.cases.data import PERIOD, RandomStream
from conformance.cases.numerics import Array
from conformance.operations.convolution import geometry

EXACT, SIGNS = INTEGER_PATTERNS = ("exact", "signs")
PATTERNS = (*INTEGER_PATTERNS, "typical", "positive")
LARGEST_ADDED = 6  # of the integers in a bias or an old output
_DEVIATIONS = 8  # standard deviations of a sum that fit within the exact integers


def inputs(case: Case) -> dict[str, Array]:
    shapes = {name: tensor.shape for name, tensor in case.tensors.items()}
    if case["data"] not in INTEGER_PATTERNS:
        return {n: case.draw(n, shape, case["data"]) for n, shape in shapes.items() if n != OUT}
    first, second, _ = geometry.PARTS[case.direction]
    share = flipped_share(case)
    arrays = {name: _signs(case, name, share) for name in (first, second)}
    for name, signs in arrays.items():
        checker(case, signs, checkered_axes(case, name))
    added = [name for name in ("bias", "z") if name in shapes] + [OUT] * bool(case["beta"])
    return arrays | {name: case.draw(name, shapes[name], "ties") for name in added}


def flipped_share(case: Case) -> float:
    """Flipping a share p of both inputs gives each term a variance of under 8 p."""
    # An engine may declare that it rounds wider types to float16.
    largest = 2 ** min(case.format.precision, 11) // (2 if case["beta"] else 1)
    variance, terms = (largest // _DEVIATIONS) ** 2, geometry.terms(case)
    return 0.5 if case["data"] == SIGNS or terms <= variance else variance / (8 * terms)


def _signs(case: Case, name: str, share: float) -> Array:
    """They are drawn in the order of their memory, which saves a transposition."""
    shape, format, _, layout, _ = case.tensors[name]
    shape = (1, *shape[1:]) if layout == "broadcast" else shape
    size, signs = math.prod(shape), np.array([1, -1], format.dtype)
    stream = RandomStream(f"{case.seed} {name}", min(size, PERIOD), format)
    # A filter's gradient adds up whole images. Flips that repeat in them would outgrow its type.
    may_repeat = case.direction != geometry.BACKWARD_FILTER or case["data"] == SIGNS
    values = np.empty(size, format.dtype)
    for start in range(0, size, PERIOD):
        if not (start and may_repeat):
            is_flipped = stream.raw() < np.uint64(share * 2**64)
            period = signs.take(is_flipped.view(np.uint8))
        values[start : start + PERIOD] = period[: size - start]
    if layout == "nhwc":
        return np.moveaxis(values.reshape(shape[0], *shape[2:], shape[1]), -1, 1)
    return values.reshape(shape)


def checkered_axes(case: Case, name: str) -> list[int]:
    """The axes along which an input's signs alternate."""
    first, second, _ = geometry.PARTS[case.direction]
    checkered = first if case.direction == geometry.BACKWARD_FILTER else second
    if name != checkered or flipped_share(case) >= 0.5:
        return []
    kept_axis = 0 if case.direction == geometry.FORWARD else 1
    return [axis for axis in range(len(case.shape)) if axis != kept_axis]


def checker(case: Case, signs: Array, axes: list[int]) -> None:
    """Negate every other element along some axes."""
    if not axes:
        return
    shape = tuple(n if axis in axes else 1 for axis, n in enumerate(signs.shape))
    plus, minus = np.array([1, -1], signs.dtype).view(case.format.bits)
    bits, flips = signs.view(case.format.bits), np.zeros((), case.format.bits)
    for places in np.indices(shape, np.uint32, sparse=True):
        flips = flips ^ (places % 2).astype(bits.dtype) * (plus ^ minus)
    bits ^= flips

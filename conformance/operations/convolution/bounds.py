"""The exact result of a convolution, and the error that an engine's notes allow it.

docs/bounds.md has the derivations.
"""

import functools
import math
from collections.abc import Collection

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import FORMATS, Array, Estimate, Format, roundings
from conformance.cases.shapes import Box
from conformance.operations.convolution import data, geometry, reference

_EXACT_FACTORS = (0, 1, -1, 2, -2)  # as alpha and beta, they keep integers exact
_PART_OF_A_TERM = 0.25
_TRUNCATION = 2.0**-10  # of float32 to the 11 bits of TF32 or of float16
_LEAST_NORMAL_HALF = 2.0**-14
_DEVIATIONS = 8  # standard deviations, for the transforms
_FAST_SINE_ERROR = 6  # in units of a rounding: CUDA's __sinf is within 2^-21.4
_WINOGRAD_ROUNDINGS = 18  # three transforms along two axes, with three roundings each
_WINOGRAD_TILE = 4  # outputs along an axis; a thinner plane takes a whole tile too


def notes_of(case: Case) -> frozenset[str]:
    """With no engine at hand, `tf32` is all that a target declares."""
    return case.notes if case.configuration else frozenset(["TENSOR_CORE"] * case["tf32"])


def blends_exactly(case: Case) -> bool:
    factors = case["alpha"], case["beta"]
    is_rounded_first = case["data"] == data.SIGNS and factors != (1, 0)
    return not is_rounded_first and all(factor in _EXACT_FACTORS for factor in factors)


def _adds_exactly(case: Case) -> bool:
    return case["residual"] in (None, *_EXACT_FACTORS)


def tolerance(case: Case, notes: Collection[str]) -> float | None:
    """See `Operation.tolerance`."""
    if case["data"] != data.EXACT or not (blends_exactly(case) and _adds_exactly(case)):
        return None
    return abs(float(case["alpha"])) * transform_error(case, notes)


def estimate(case: Case, inputs: Arrays, box: Box, notes: Collection[str]) -> Estimate:
    first, second, *_ = inputs.values()
    is_integer = case["data"] in data.INTEGER_PATTERNS
    exact = np.float64 if is_integer and case.dtype != "float64" else case.format.exact
    # Sums of up to 2^24 signs are exact in float32, and the reference adds its boxes in float64.
    fits = is_integer and (geometry.terms(case) <= 2**24 or case.direction == "backward_filter")
    value = reference.sums(case, first, second, box, np.float32 if fits else exact)
    value = value.astype(np.float64 if is_integer else exact)
    error: Array | None = None
    if allowed := transform_error(case, notes, first, second):
        error = np.full_like(value, allowed)
    is_narrow = bool(_narrow_format(case, notes))
    # An engine may scale each partial sum by alpha, and then they are no longer integers.
    is_scaled = case["alpha"] not in _EXACT_FACTORS and not case.format.is_integer
    if not is_integer or is_scaled or (case["data"] == data.SIGNS and is_narrow):
        sizes = value if case["data"] == "positive" else magnitude(case, inputs, box)
        rounding = sizes * _relative_error(case, notes)
        can_be_held = is_integer and not is_narrow  # to less than the worst case allows
        error = allowed + (np.minimum(rounding, _PART_OF_A_TERM) if can_be_held else rounding)
    if error is not None:  # in float64, an allowance around 0 is too many ULP for a float64
        value, error = value.astype(case.format.exact), error.astype(case.format.exact)
    if case["bias"] or case["activation"]:
        return _fused(case, Estimate(value, error), inputs, box)
    return Estimate(value, error)


def magnitude(case: Case, inputs: Arrays, box: Box) -> Array:
    """The sum of the terms' sizes."""
    if case["data"] in data.INTEGER_PATTERNS:
        return np.full([part.stop - part.start for part in box], float(geometry.terms(case)))
    first, second, *_ = inputs.values()
    return reference.sums(case, first, second, box, case.format.exact, _LEAST_NORMAL_HALF)


def _fused(case: Case, sums: Estimate, inputs: Arrays, box: Box) -> Estimate:
    """The sum may be stored before each thing is added to it, and again before the blend."""
    if case["residual"]:
        added = case.as_received(case["residual"]) * inputs["z"][box].astype(sums.value.dtype)
        is_exact = sums.error is None and case["data"] == data.EXACT and _adds_exactly(case)
        rounding = case.format.unit * (abs(sums.value) + abs(added) + sums.absolute(case.format))
        sums = Estimate(
            sums.value + added, None if is_exact else sums.absolute(case.format) + rounding
        )
    value, error = sums.value, sums.error
    if case["bias"]:
        value = value + inputs["bias"].astype(value.dtype).reshape(-1, *[1] * (value.ndim - 2))
    if error is not None or case["data"] == data.SIGNS:
        error = sums.absolute(case.format)
        error += case.format.unit * (abs(sums.value) + abs(value) + 2 * error) + case.format.tiny
    return Estimate(np.maximum(value, 0) if case["activation"] else value, error)


def _narrow_format(case: Case, notes: Collection[str]) -> Format | None:
    """The type in which an engine says that it stores its sums, if that is not the working one."""
    if "DOWN_CONVERT_INPUTS" in notes:
        return FORMATS["float16"]
    is_narrow = "REDUCED_PRECISION_REDUCTION" in notes and case.format.dtype.itemsize == 2
    return case.format if is_narrow else None


def _relative_error(case: Case, notes: Collection[str]) -> float:
    """As a share of the sum of the terms' sizes."""
    terms = geometry.terms(case)
    # Tensor cores truncate, so that each addition can lose two units.
    errors = [float(roundings(2 * terms + 1, case.format))]
    is_cut = case.dtype == "float32" and {"TENSOR_CORE", "DOWN_CONVERT_INPUTS"} & set(notes)
    if is_cut and case["data"] not in data.INTEGER_PATTERNS:
        errors += [_TRUNCATION] * 2
    if narrow := _narrow_format(case, notes):
        errors.append(narrow.unit * (terms if "REDUCED_PRECISION_REDUCTION" in notes else 1))
    return math.expm1(sum(map(math.log1p, errors)))


def transform_error(case: Case, notes: Collection[str], *inputs: Array) -> float:
    """An FFT's or a Winograd engine's error, which every output shares.

    With no `inputs`, it is that for signs.
    """
    terms, taps = geometry.terms(case), math.prod(case["window"])
    is_filter = case.direction == geometry.BACKWARD_FILTER
    if "FFT" in notes:
        stages = math.log2(
            math.prod(2 * (a.size + a.before + a.after) for a in geometry.axes(case))
        )
        gain, variance = 1.0, 3 * stages * (3 + _FAST_SINE_ERROR**2)
        added = case.shape[0] if is_filter else terms // taps
    elif any(note.startswith("WINOGRAD") for note in notes):
        gain, variance = _winograd_gain(max(case["window"])), _WINOGRAD_ROUNDINGS
        images, _, *plane = geometry.shapes(case)["y"]
        tiles = images * math.prod(-(-n // _WINOGRAD_TILE) for n in plane)
        added = tiles if is_filter else terms // taps
    else:
        return 0.0
    size = math.sqrt(terms)  # of a sum
    if inputs and case["data"] not in data.INTEGER_PATTERNS:
        wide = [array.astype(np.float64) for array in inputs]
        size *= math.prod(math.sqrt(np.square(array).mean()) for array in wide)
        size += terms * abs(math.prod(float(array.mean()) for array in wide))
    # A rounding has a variance of unit^2 / 3, and a running sum has half of the last one's.
    deviation = gain * case.format.working.unit * size * math.sqrt((variance + added / 2) / 3)
    return _DEVIATIONS * deviation


@functools.cache
def _winograd_gain(window: int) -> float:
    """How much more than a direct sum's the roundings weigh, on the largest tile for a window.

    In two dimensions, the ratio of the deviations is that of the variances in one.
    """
    tile, window = (6, 3) if window <= 3 else (13, 5)
    points = np.array([0, 1, -1, 2, -2, 1 / 2, -1 / 2, 3, -3, 1 / 3, -1 / 3, 4])[: tile - 1]

    def evaluation(length: int) -> Array:  # of a polynomial, at the points and at infinity
        return np.vstack([np.vander(points, length, increasing=True), np.eye(length)[-1]])

    of_data, of_filter = np.linalg.inv(evaluation(tile)).T, evaluation(window)
    products = np.square(of_data).sum(1) * np.square(of_filter).sum(1)
    return float((products @ np.square(evaluation(tile - window + 1))).max() / window)

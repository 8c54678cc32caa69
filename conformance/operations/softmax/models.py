"""The values that softmax's numerical defects give. Each model changes only its own."""

import math

import numpy as np

from conformance.cases.numerics import Array
from conformance.judging.defect import (
    Evidence,
)
from conformance.operations.softmax.reference import axes


def rounds_twice(found: Evidence) -> Evidence:
    """The exponentials wait in the 16-bit output while their sum is formed."""
    case, format, x = found.case, found.case.format, found.exact("x")
    terms, scale = np.exp(x - _row_maxima(found)), abs(case["alpha"]) or 1
    error = (format.unit * found.estimate.value * scale + format.tiny / 2) / scale
    return found.wider(np.maximum(error, _rounding_of_terms(found, terms)))


def exponentials_out_of_range(found: Evidence) -> Evidence:
    """With no maximum subtracted, those exponentials overflow or are subnormal."""
    format, terms = found.case.format, np.exp(found.exact("x"))
    overflowed = found.instead(terms > format.largest, np.inf)
    is_subnormal = terms < 2.0**format.least_exponent
    return overflowed.wider(is_subnormal * _rounding_of_terms(found, terms))


def _rounding_of_terms(found: Evidence, terms: Array) -> Array:
    result: Array = found.case.format.ulp(terms) / 2 / terms.sum(axes(found.case), keepdims=True)
    return result


def _row_maxima(found: Evidence) -> Array:
    result: Array = found.exact("x").max(axes(found.case), keepdims=True)
    return result


def padding_counts(found: Evidence) -> Evidence:
    """A row is filled up to a power of two with the lowest float, which ties with such a row."""
    x, lowest = found.exact("x"), -found.case.format.working.largest
    length = math.prod(x.shape[axis] for axis in axes(found.case))
    ties = (x == lowest).sum(axes(found.case), keepdims=True)
    share = (x == lowest) / (ties + 2 ** math.ceil(math.log2(length)) - length)
    return found.instead(_row_maxima(found) == lowest, share)


def nothing_for_minus_infinity(found: Evidence) -> Evidence:
    value = -np.inf if found.case.mode == "log" else 0.0
    return found.instead(_row_maxima(found) == -np.inf, value)


def log_softmax_cancels(found: Evidence) -> Evidence:
    """x - (max + log(sum)) rounds the logarithm at the size of the maximum."""
    top = abs(_row_maxima(found))
    terms = math.prod(found.case.shape[axis] for axis in axes(found.case))
    return found.wider(np.minimum(found.case.format.working.unit * top, math.log(terms)))

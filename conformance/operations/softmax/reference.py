"""Softmax over `axes`, its gradient and their error bounds. docs/bounds.md derives the bounds."""

import math

import numpy as np

from conformance.cases.case import Case
from conformance.cases.numerics import LIBRARY, Array, Estimate, Format, Ints, roundings


def axes(case: Case) -> Ints:
    """The axes over which a case sums."""
    return tuple(range(1, len(case.shape))) if case["axis"] == "instance" else (case["axis"],)


def _exp_error(argument: Array, format: Format) -> Array:
    """The relative error of exp, whose argument is rounded, and scaled by a rounded log2(e)."""
    result: Array = format.working.unit * (LIBRARY + 3 * np.minimum(abs(argument), 1e4))
    return result


def forward(algorithm: str, x: Array, axes: Ints, format: Format) -> Estimate:
    working, n = format.working, math.prod(x.shape[axis] for axis in axes)
    top = x.max(axes, keepdims=True)
    shifted = x - top
    terms = np.exp(shifted)
    total = terms.sum(axes, keepdims=True)
    y = terms / total
    term_error = _exp_error(x if algorithm == "fast" else shifted, format)
    total_error = (y * term_error).sum(axes, keepdims=True) + roundings(n - 1, format)
    if algorithm == "log":
        value = shifted - np.log(total)
        own = working.unit * (abs(shifted) + LIBRARY * np.log(total) + abs(value))
        return Estimate(value, total_error + own)
    error = y * (term_error + total_error + 4 * working.unit) + 2 * working.tiny
    if algorithm == "accurate":
        return Estimate(y, error)
    # With no maximum subtracted, the terms can underflow, and nothing holds once the sum does.
    unshifted = total * np.exp(top)
    normal = 2.0**working.least_exponent
    free = (top == np.inf) | (unshifted < normal) | (unshifted > 1 / normal)
    return Estimate(y, error + 2 * working.tiny * (1 + n * y) / unshifted, free=free)


def backward(algorithm: str, dy: Array, y: Array, axes: Ints, format: Format) -> Estimate:
    u, tiny = format.working.unit, format.working.tiny
    n = math.prod(y.shape[axis] for axis in axes)
    terms, weight = (dy, np.exp(y)) if algorithm == "log" else (y * dy, y)
    total = terms.sum(axes, keepdims=True)
    total_error = roundings(n, format) * abs(terms).sum(axes, keepdims=True) + n * tiny
    error = weight * total_error + 3 * u * (abs(terms) + weight * abs(total)) + 2 * tiny
    if algorithm == "log":
        error += (weight * _exp_error(y, format) + 2 * tiny) * abs(total)
    return Estimate(terms - weight * total, error)

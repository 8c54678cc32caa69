"""float64 functions built from +, -, * and / alone, which give the same bits everywhere.

NumPy's own vary in the last bit with the CPU and the release. These stand in for them, under
the same names, wherever a case's input is the result of a function.
"""

import math

import numpy as np

from conformance.cases.numerics import Array

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k * high is exact


def maximum(a: Array, b: float) -> Array:
    result: Array = np.maximum(a, b) + 0.0  # which of two zeros wins depends on the CPU
    return result


def minimum(a: Array, b: float) -> Array:
    result: Array = np.minimum(a, b) + 0.0
    return result


def _expm1_near_zero(x: Array) -> Array:
    total = np.zeros_like(x)
    for k in range(15, 0, -1):
        total = (total + 1 / math.factorial(k)) * x
    return total


def exp(x: Array) -> Array:
    x = np.clip(x, -800, 800)
    k = np.nan_to_num(np.rint(x / _LN2_HIGH))
    result: Array = np.ldexp(1 + _expm1_near_zero(x - k * _LN2_HIGH - k * _LN2_LOW), k.astype(int))
    return result


def expm1(x: Array) -> Array:
    return np.where(abs(x) < 0.5, _expm1_near_zero(x), exp(x) - 1)


def tanh(x: Array) -> Array:
    small = expm1(-2 * abs(x))
    result: Array = np.copysign(small / (small + 2), x)
    return result


def log1p(x: Array) -> Array:
    """For x from -1/2 to 1."""
    s, total = x / (2 + x), np.zeros_like(x)
    for k in range(18, -1, -1):
        total = total * s * s + 2 / (2 * k + 1)
    result: Array = total * s
    return result


def log(x: Array) -> Array:
    """For positive, finite x."""
    mantissa, exponent = np.frexp(x)
    result: Array = (log1p(2 * mantissa - 1) + (exponent - 1) * _LN2_LOW) + (
        exponent - 1
    ) * _LN2_HIGH
    return result


def power(base: Array, exponent: float) -> Array:
    special = np.power(np.where(np.isfinite(base), np.sign(base), base), exponent)
    return np.where(
        np.isfinite(base) & (base != 0), special * exp(exponent * log(abs(base))), special
    )

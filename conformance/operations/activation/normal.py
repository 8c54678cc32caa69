"""The normal distribution in any precision: NumPy has no erfc."""

from typing import Any

import numpy as np

from conformance.cases.numerics import Array

_STEP = 7 / 16  # of the trapezoidal rule, whose error is exp(-(pi / step)^2), or 4e-23
_NEAR, _FAR = 0.75, 160  # where the series ends, and where even a long double's tail is 0


def _pi(like: Array) -> Any:
    return like.dtype.type("3.14159265358979323846264338327950288")


def density(x: Array, math: Any = np) -> Array:
    result: Array = math.exp(x * x * -0.5) / np.sqrt(2 * _pi(x))
    return result


def tail(size: Array, math: Any = np) -> Array:
    """The probability above `size`, which is not negative."""
    # Most of a sweep's boxes lie wholly in one range, and need no masks.
    if (largest := size.max()) < np.finfo(size.dtype).eps / 16:
        return np.full_like(size, 0.5)
    if largest < _NEAR:
        return _series(size, math)
    if size.min() >= _FAR:
        return np.zeros_like(size)
    near, far = size < _NEAR, (size >= _NEAR) & (size < _FAR)
    result = np.where(np.isnan(size), size, 0)
    if near.any():
        result[near] = _series(size[near], math)
    if far.any():
        result[far] = _trapezoids(size[far], math)
    return result


def _series(x: Array, math: Any) -> Array:
    # 1/2 - density * (x + x^3 / 3 + x^5 / (3 * 5) + ...); small inputs need few terms.
    square, total = x * x, np.ones_like(x)
    for k in range(18 if square.max() > 2.0**-36 else 1, 0, -1):
        total *= square
        total /= 2 * k + 1
        total += 1
    result: Array = 0.5 - density(x, math) * x * total
    return result


def _trapezoids(x: Array, math: Any) -> Array:
    # erfc(z) = z exp(-z^2) / pi * the integral of exp(-t^2) / (t^2 + z^2), less the poles' share.
    square, pi = x * x / 2, _pi(x)
    z, total = np.sqrt(square), 0.5 / square
    nodes = (np.arange(1, 17, dtype=x.dtype) * _STEP) ** 2
    for node, weight in zip(nodes, math.exp(-nodes), strict=True):
        total += weight / (square + node)
    poles = np.where(z < pi / _STEP, 1 / math.expm1(2 * pi * z / _STEP), 0)
    result: Array = z * _STEP / pi * math.exp(-square) * total - poles
    return result

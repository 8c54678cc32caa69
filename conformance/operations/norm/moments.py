"""A group's statistics, and how far off a sound algorithm may be. See docs/normalization.md."""

import math
from typing import NamedTuple

import numpy as np

from conformance.cases.numerics import Array, Format, Ints, roundings

ROOT = 8  # roundings' worth of error in adding epsilon and taking the reciprocal root
_OUTLIER = 4  # standard deviations from the mean
_DEVIATIONS = 8  # of a sum of independent roundings, times the root of their number


class Bounded(NamedTuple):
    """An exact value, and a limit on its absolute error."""

    value: Array
    error: Array

    @staticmethod
    def exact(value: Array) -> "Bounded":
        return Bounded(value, np.zeros_like(value))


def roundings_of_sum(count: int, is_noisy: bool) -> int:
    """Noisy terms round up and down at random. 2^15 is 8 deviations for a sum of 2^24 of them."""
    return min(count, 2**15) if is_noisy else count


def about_the_mean(x: Array, axes: Ints, format: Format, is_noisy: bool) -> tuple[Bounded, Bounded]:
    """The mean and the biased variance: in two passes, by Welford's method or by shifted sums."""
    n, tiny = math.prod(x.shape[axis] for axis in axes), format.working.tiny
    mean = x.mean(axes, keepdims=True)
    squares = np.square(x - mean)
    variance = squares.mean(axes, keepdims=True)
    spread, shift = np.sqrt(variance), _furthest_shift(squares, variance, axes)
    # Deviations vary at random, and so do their sums' roundings. Those of x itself need not.
    scattered = roundings(min(n, _DEVIATIONS * math.sqrt(n)) + 4, format)
    mean_error = (
        roundings(roundings_of_sum(n, is_noisy) + 4, format) * abs(x).mean(axes, keepdims=True)
        + n * tiny
    )
    mean_error += scattered * (spread + shift)
    variance_error = 3 * scattered * (variance + shift**2) + n * tiny
    variance_error += mean_error * (mean_error + 2 * spread * min(1, 4 / math.sqrt(n)))
    return Bounded(mean, mean_error), Bounded(variance, variance_error)


def _furthest_shift(squares: Array, variance: Array, axes: Ints) -> Array:
    """Sums may be taken around the first element, or around any other that is no outlier."""
    first = squares[tuple(slice(1 if axis in axes else None) for axis in range(squares.ndim))]
    usual = np.minimum(squares.max(axes, keepdims=True), _OUTLIER**2 * variance)
    result: Array = np.sqrt(np.maximum(first, usual))
    return result


def about_zero(x: Array, axes: Ints, format: Format, is_noisy: bool) -> tuple[Bounded, Bounded]:
    """For the RMS norm: 0, and the mean square."""
    n = math.prod(x.shape[axis] for axis in axes)
    square = np.square(x).mean(axes, keepdims=True)
    error = roundings(roundings_of_sum(n, is_noisy) + 4, format) * square + n * format.working.tiny
    return Bounded.exact(np.zeros_like(square)), Bounded(square, error)


def inverse_std(variance: Bounded, epsilon: float, format: Format) -> Bounded:
    """Over all the variances that are allowed, none of which is negative."""
    value = 1 / np.sqrt(variance.value + epsilon)
    highest = 1 / np.sqrt(np.maximum(variance.value - variance.error, 0) + epsilon)
    lowest = 1 / np.sqrt(variance.value + variance.error + epsilon)
    error = np.maximum(highest - value, value - lowest)
    return Bounded(value, error + ROOT * format.working.unit * highest)

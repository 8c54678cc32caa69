"""Number formats, exact results with their error bounds, and errors in ULP."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Ints: TypeAlias = tuple[int, ...]

_EXPONENT_BITS = np.uint64(0x7FF << 52)
LIBRARY = 8  # roundings' worth of error in one exp or log: 4 ULP
MOST_ROUNDINGS = 2**20  # a longer sum earns no more allowance, or any output would pass


@dataclass(frozen=True)
class Format:
    """A dtype, and the arithmetic that goes with it."""

    name: str
    dtype: np.dtype[Any]
    precision: int  # significant bits
    least_exponent: int
    greatest_exponent: int
    poison: int  # a signalling NaN, which no arithmetic returns; for int8 just an unlikely value

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind == "i"

    @cached_property
    def bits(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.dtype.itemsize}")

    @cached_property
    def working(self) -> "Format":
        """The format in which a kernel is expected to compute."""
        return self if self.dtype.itemsize == 8 else FORMATS["float32"]

    @property
    def exact(self) -> Any:
        """The type in which references compute, with at least 11 bits more than `working`."""
        if self.dtype.itemsize < 8:
            return np.float64
        if np.finfo(np.longdouble).nmant < 63:
            raise NotImplementedError("judging float64 needs a long double that is wider")
        return np.longdouble

    @cached_property
    def unit(self) -> float:
        """The largest relative error of one rounding."""
        return 2.0**-self.precision

    @cached_property
    def tiny(self) -> float:
        """The smallest positive value."""
        return 2.0 ** (self.least_exponent + 1 - self.precision)

    @cached_property
    def largest(self) -> float:
        return 127.0 if self.is_integer else (2 - 2 * self.unit) * 2.0**self.greatest_exponent

    def ulp(self, value: Array) -> Array:
        """The spacing of this format's values around `value`."""
        if self.is_integer:
            return np.ones_like(value)
        if value.dtype == np.float64:
            power = (value.view(np.uint64) & _EXPONENT_BITS).view(np.float64)
        else:
            power = np.ldexp((value != 0).astype(value.dtype), np.frexp(value)[1] - 1)
            power[~np.isfinite(value)] = np.inf
        np.clip(power, 2.0**self.least_exponent, 2.0**self.greatest_exponent, out=power)
        power *= 2 * self.unit
        return power

    def rounded(self, value: Array) -> Array:
        """Round once to nearest, ties to even, giving the same bits on every machine."""
        if self.is_integer:
            return np.clip(np.rint(value), -128, 127).astype(self.dtype)
        if self.dtype.kind == "V":  # ml_dtypes goes through float32, which would round twice
            spacing = self.ulp(value)
            value = np.rint(value / spacing) * spacing
        result = value.astype(self.dtype)
        result[np.isnan(value)] = np.nan
        return result


FORMATS = {
    item.name: item
    for item in (
        Format("float16", np.dtype(np.float16), 11, -14, 15, 0x7D5A),
        Format("bfloat16", np.dtype(ml_dtypes.bfloat16), 8, -126, 127, 0x7FA5),
        Format("float32", np.dtype(np.float32), 24, -126, 127, 0x7FA5_5A5A),
        Format("float64", np.dtype(np.float64), 53, -1022, 1023, 0x7FF5_5A5A_5A5A_5A5A),
        Format("int8", np.dtype(np.int8), 7, 0, 6, 0xA5),
    )
}
FLOATS = ("float16", "bfloat16", "float32", "float64")


class Estimate(NamedTuple):
    """An exact result, and how far off a kernel may be before its last rounding.

    With neither `error` nor `ulps`, the result must be the exact one, correctly rounded.
    """

    value: Array
    error: Array | None = None  # absolute
    ulps: float = 0.0  # in ULP of the result's format, on top of `error`
    free: Array | None = None  # elements for which the operation promises nothing

    def absolute(self, format: Format) -> Array:
        """The whole allowance, as an absolute error."""
        allowance = self.ulps * format.ulp(self.value) if self.ulps else np.zeros_like(self.value)
        return allowance if self.error is None else allowance + _finite(self.error)

    def blended(self, format: Format, alpha: float, beta: float, old: Array) -> "Estimate":
        """The estimate of `alpha * value + beta * old`. With beta = 0, `old` is not read."""
        if (alpha, beta) == (1, 0):
            return self
        working, scaled = format.working, alpha * self.value.astype(format.exact)
        kept = beta * old.astype(format.exact) if beta else 0.0
        # Each term is rounded as it is formed, scaled and added.
        error = 3 * working.unit * (abs(scaled) + abs(kept)) + working.tiny
        error += abs(alpha) * (self.absolute(format) + working.tiny * format.exact(0.5))
        total = scaled + kept
        # A term can overflow on its way to a total that does not.
        term = np.maximum(np.maximum(abs(self.value), abs(scaled)), abs(kept))
        free = (term > working.largest) & ~(abs(total) > format.largest) & np.isfinite(term)
        return Estimate(total, error, free=free if self.free is None else free | self.free)


def _finite(error: Array) -> Array:
    """An allowance that came out as NaN or infinity allows nothing."""
    return np.where(error < np.inf, error, 0)


def roundings(count: Any, format: Format) -> Any:
    """The relative error that `count` roundings can add up to, in any order."""
    return np.expm1(np.minimum(count, MOST_ROUNDINGS) * format.working.unit)


def measure(actual: Array, estimate: Estimate, format: Format) -> tuple[Array, Array | float]:
    """Return each element's error and bound, in ULP of the exact result. Neither is ever NaN."""
    value = np.clip(estimate.value, -128, 127) if format.is_integer else estimate.value
    bound: Array | float = 0.5 + estimate.ulps
    if estimate.error is None and not estimate.ulps:
        value, bound = format.rounded(value).astype(value.dtype), 0.0
    # Neighbours in a sweep mostly share a binade, and then one spacing serves them all.
    ends = np.array([value.min(), value.max()])
    spacing = format.ulp(ends)
    if spacing[0] == spacing[1] and np.sign(ends[0]) == np.sign(ends[1]):
        spacing = spacing[0]
    else:
        spacing = format.ulp(value)
    error = actual.astype(value.dtype)
    error -= value
    np.abs(error, out=error)
    error *= 1 / spacing  # exact, as the spacing is a power of 2
    if estimate.error is not None:
        allowed = _finite(estimate.error)
        # The last rounding happens at the size of the computed value, which may be the larger.
        bound = estimate.ulps + (allowed + format.ulp(abs(value) + allowed) / 2) / spacing
    if not np.isfinite(error.max()):
        odd = ~np.isfinite(error)
        error[odd] = _beyond_range(actual[odd].astype(value.dtype), value[odd], format)
        if isinstance(bound, np.ndarray):
            bound[np.isinf(error)] = 0  # no allowance reaches from a number to NaN or infinity
    if estimate.free is not None:
        error[np.broadcast_to(estimate.free, error.shape)] = 0
    return error, bound


def _beyond_range(actual: Array, value: Array, format: Format) -> Array:
    """The error where one side is not finite. Overflow is one step past the largest value."""
    step, spacing = 2.0 ** (format.greatest_exponent + 1 - format.precision), format.ulp(value)
    short = (format.largest - value * np.sign(actual)) / spacing + step / spacing
    overflowed = np.isinf(actual) & np.isfinite(value) & (np.sign(actual) == np.sign(value))
    same = (actual == value) | (np.isnan(actual) & np.isnan(value))
    return np.where(same, 0, np.where(overflowed, np.maximum(short, 0), np.inf))

"""Input patterns. The values depend on a seed text alone, through exact arithmetic."""

import hashlib
import math
from collections.abc import Callable

import numpy as np

from conformance.numerics import Array, Format, Ints

# Longer inputs repeat with this prime period, which no power-of-two index error can hide in.
PERIOD = 1_048_583


class Source:
    """Random numbers from PCG64's raw output, which NumPy promises never to change."""

    def __init__(self, seed: str, count: int, number: Format) -> None:
        digest = hashlib.blake2b(seed.encode(), digest_size=16).digest()
        self._generator = np.random.PCG64(int.from_bytes(digest))
        self.count = count
        self.number = number

    def raw(self) -> Array:
        return np.asarray(self._generator.random_raw(self.count))

    def uniform(self, low: float = 0, high: float = 1) -> Array:
        result: Array = (self.raw() >> 11) * 2.0**-53 * (high - low) + low
        return result

    def integers(self, low: int, high: int) -> Array:
        result: Array = (self.raw() >> 11).astype(np.int64) % (high + 1 - low) + low
        return result

    def signs(self) -> Array:
        return self.integers(0, 1) * 2.0 - 1

    def typical(self) -> Array:
        result: Array = (self.uniform() - self.uniform()) * (128 if self.number.is_integer else 4)
        return result

    def binades(self, low: int, high: int) -> Array:
        """Either sign, spread evenly over the exponents from `low` to `high`."""
        result: Array = np.ldexp(self.uniform(1, 2) * self.signs(), self.integers(low, high))
        return result

    def sprinkled(self, share: float, *values: float) -> Array:
        """Typical values, with a share of them replaced."""
        picks = np.array(values)[self.integers(0, len(values) - 1)]
        return np.where(self.uniform() < share, picks, self.typical())


def _special(source: Source) -> Array:
    number = source.number
    sizes = (0.0, number.tiny, 2.0**number.least_exponent, 1.0, number.largest, math.inf)
    return source.sprinkled(0.5, math.nan, *sizes, *(-size for size in sizes))


PATTERNS: dict[str, Callable[[Source], Array]] = {
    "typical": Source.typical,
    "positive": lambda s: abs(s.typical()) / 4 + 1,  # long sums of these expose short accumulators
    "negative": lambda s: -abs(s.typical()) - 1,
    "ties": lambda s: s.integers(-3, 6) * 1.0,
    "small": lambda s: s.binades(-30, -1),
    "subnormal": lambda s: s.binades(
        s.number.least_exponent - s.number.precision, s.number.least_exponent + 1
    ),
    "tails": lambda s: s.uniform(4, 760 if s.number.name == "float64" else 110) * s.signs(),
    "wide": lambda s: s.binades(s.number.least_exponent, s.number.greatest_exponent - 1),
    "huge": lambda s: s.uniform(0.75, 1) * s.number.largest,
    "shifted": lambda s: s.typical() - 1000,
    "special": _special,
    "nan": lambda s: s.sprinkled(0.08, math.nan),
    "masked": lambda s: s.sprinkled(0.5, -math.inf),
    "minus_inf": lambda s: np.full(s.count, -math.inf),
    "lowest": lambda s: s.sprinkled(0.9, -s.number.largest),
}
INTEGER_PATTERNS = ("typical", "positive", "negative", "ties", "huge", "lowest")


def draw(seed: str, pattern: str, shape: Ints, number: Format) -> Array:
    """Return an array of a pattern's values."""
    size = math.prod(shape)
    values = number.rounded(PATTERNS[pattern](Source(seed, min(size, PERIOD), number)))
    return values.reshape(shape) if size <= PERIOD else np.resize(values, shape)

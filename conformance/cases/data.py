"""Input patterns. The values depend on a seed text alone, through exact arithmetic."""

import hashlib
import math
from collections.abc import Callable

import numpy as np

from conformance.cases.numerics import Array, Format, Ints

# Longer inputs repeat with this prime period, which no power-of-two index error can hide in.
PERIOD = 1_048_583


class RandomStream:
    """Random numbers from PCG64's raw output, which NumPy promises never to change."""

    def __init__(self, seed: str, count: int, format: Format) -> None:
        digest = hashlib.blake2b(seed.encode(), digest_size=16).digest()
        self._generator = np.random.PCG64(int.from_bytes(digest))
        self.count = count
        self.format = format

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
        result: Array = (self.uniform() - self.uniform()) * (128 if self.format.is_integer else 4)
        return result

    def binades(self, low: int, high: int) -> Array:
        """Either sign, spread evenly over the exponents from `low` to `high`."""
        result: Array = np.ldexp(self.uniform(1, 2) * self.signs(), self.integers(low, high))
        return result

    def sprinkled(self, share: float, *values: float) -> Array:
        """Typical values, with a share of them replaced."""
        picks = np.array(values)[self.integers(0, len(values) - 1)]
        return np.where(self.uniform() < share, picks, self.typical())


def _special(stream: RandomStream) -> Array:
    format = stream.format
    sizes = (0.0, format.tiny, 2.0**format.least_exponent, 1.0, format.largest, math.inf)
    return stream.sprinkled(0.5, math.nan, *sizes, *(-size for size in sizes))


PATTERNS: dict[str, Callable[[RandomStream], Array]] = {
    "typical": RandomStream.typical,
    "positive": lambda s: abs(s.typical()) / 4 + 1,  # long sums of these expose short accumulators
    "negative": lambda s: -abs(s.typical()) - 1,
    "ties": lambda s: s.integers(-3, 6) * 1.0,
    "small": lambda s: s.binades(-30, -1),
    "subnormal": lambda s: s.binades(
        s.format.least_exponent - s.format.precision, s.format.least_exponent + 1
    ),
    "tails": lambda s: s.uniform(4, 760 if s.format.name == "float64" else 110) * s.signs(),
    "wide": lambda s: s.binades(s.format.least_exponent, s.format.greatest_exponent - 1),
    "huge": lambda s: s.uniform(0.75, 1) * s.format.largest,
    "shifted": lambda s: s.typical() - 1000,
    "special": _special,
    "nan": lambda s: s.sprinkled(0.08, math.nan),
    "masked": lambda s: s.sprinkled(0.5, -math.inf),
    "minus_inf": lambda s: np.full(s.count, -math.inf),
    "lowest": lambda s: s.sprinkled(0.9, -s.format.largest),
    "all_lowest": lambda s: np.full(s.count, -s.format.largest),
}
# What a whole row or window may hold.
_FILLINGS = PATTERNS | {
    "near_lowest": lambda s: (s.integers(0, 2) * 2 * s.format.unit - 1) * s.format.largest,
    "lowest_or_masked": lambda s: s.sprinkled(1, -s.format.largest, -math.inf),
    "masked_or_nan": lambda s: s.sprinkled(1, -math.inf, -math.inf, math.nan),
    "far_below": lambda s: np.full(s.count, -1e4 if s.format.name == "float16" else -1e9),
    "minus_huge": lambda s: -PATTERNS["huge"](s),
    "either_huge": lambda s: PATTERNS["huge"](s) * s.signs(),
    "all_largest": lambda s: np.full(s.count, s.format.largest),
    "plus_inf": lambda s: np.full(s.count, math.inf),
    "zero": lambda s: s.signs() * 0.0,
}
# These patterns give each row or window in turn one entry: the fillings of its four quarters.
GROUPED: dict[str, list[tuple[str, ...]]] = {
    "filled": [
        (name,) * 4
        for name in (
            *("all_lowest", "typical", "minus_inf", "near_lowest", "lowest_or_masked", "far_below"),
            *("all_largest", "minus_huge", "either_huge", "plus_inf", "zero", "masked_or_nan"),
            "shifted",
        )
    ],
    "padded": [
        tuple("typical" if quarter == kept else mask for quarter in range(4))
        for mask, kept in (
            *(("minus_inf", 3), ("all_lowest", 0), ("far_below", 3), ("all_lowest", 1)),
            *(("minus_inf", 0), ("all_lowest", 3), ("minus_inf", 2)),
        )
    ],
}
NAMES = (*PATTERNS, *GROUPED)
# The patterns whose values, and not only their places, can lead a kernel astray.
SPECIAL = (
    *("subnormal", "tails", "wide", "huge", "shifted", "special", "nan", "masked", "minus_inf"),
    *("lowest", "all_lowest", *GROUPED),
)
INTEGER_PATTERNS = ("typical", "positive", "negative", "ties", "huge", "lowest")


def draw(seed: str, pattern: str, shape: Ints, format: Format) -> Array:
    """Return an array of a pattern's values."""
    size = math.prod(shape)
    values = format.rounded(_FILLINGS[pattern](RandomStream(seed, min(size, PERIOD), format)))
    return values.reshape(shape) if size <= PERIOD else np.resize(values, shape)


def draw_grouped(seed: str, pattern: str, shape: Ints, group: Ints, format: Format) -> Array:
    """Return an array in which each box of the shape `group` has one entry of a pattern."""
    entries, group = GROUPED[pattern], tuple(map(min, group, shape))
    names = list(dict.fromkeys(name for entry in entries for name in entry))
    table = np.array([[names.index(name) for name in entry] for entry in entries], np.int8)
    counts = [-(-n // extent) for n, extent in zip(shape, group, strict=True)]
    turns = np.arange(math.prod(counts)) % len(entries)
    quarters = np.arange(math.prod(group)) * 4 // math.prod(group)
    # Axes of boxes and axes within a box alternate, and then each pair becomes one axis.
    boxes = table[turns].take(quarters, axis=1).reshape(*counts, *group)
    paired = boxes.transpose(
        [axis + shift for axis in range(len(shape)) for shift in (0, len(shape))]
    )
    chosen = paired.reshape(np.multiply(counts, group))[tuple(map(slice, shape))]
    result = np.empty(shape, format.dtype)
    for index, name in enumerate(names):
        if count := int(np.count_nonzero(places := chosen == index)):
            result[places] = draw(f"{seed} {name}", name, (count,), format)
    return result

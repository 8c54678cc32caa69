"""Covering a shape with boxes, and drawing or shrinking one."""

import itertools
import math
import random
from collections.abc import Iterator

from conformance.cases.numerics import Ints

Box = tuple[slice, ...]


def boxes(shape: Ints, limit: int, least: Ints | None = None) -> Iterator[Box]:
    """Cover `shape` with boxes of about `limit` elements, at least `least` long on each axis."""
    extents = list(shape)
    for axis, n in enumerate(shape):
        others = math.prod(extents) // n
        extents[axis] = min(n, max(limit // others, least[axis] if least else 1))
    cuts = (
        [slice(start, min(n, start + extent)) for start in range(0, n, extent)]
        for n, extent in zip(shape, extents, strict=True)
    )
    return itertools.product(*cuts)


def random_shape(chance: random.Random, size: int, rank: int) -> Ints:
    """A shape of about `size` elements, often with an extreme aspect ratio."""
    sizes = []
    for _ in range(rank - 1):
        sizes.append(chance.choice((1, log_uniform(chance, 8), log_uniform(chance, size))))
        size = max(1, size // sizes[-1])
    return tuple(chance.sample([*sizes, size], rank))


def log_uniform(chance: random.Random, most: int, least: int = 1) -> int:
    return min(most, int(least * ((most + 1) / least) ** chance.random()))


def lessened(values: Ints, least: int) -> Iterator[Ints]:
    """The same values, with one of them smaller."""
    for axis, n in enumerate(values):
        for value in sorted({least, n // 16, n // 2, n * 3 // 4, n * 15 // 16}):
            if least <= value < n:
                yield (*values[:axis], value, *values[axis + 1 :])

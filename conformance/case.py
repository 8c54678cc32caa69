"""A case: one call of one operation, and the id that says all there is to say about it."""

import itertools
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from conformance import data
from conformance.numerics import FORMATS, Array, Estimate, Format, Ints

Box = tuple[slice, ...]
Arrays = Mapping[str, Array]


class Option(NamedTuple):
    """A `name=value` part of an id. One whose default is False is a bare word."""

    read: Callable[[str], Any]
    default: Any = None


def write(value: Any) -> str:
    """Spell a value as ids do."""
    if isinstance(value, tuple):
        return ("x" if isinstance(value[0], int) else ",").join(map(write, value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(frozen=True, eq=False)
class Case:
    operation: "Operation"
    mode: str
    backward: bool
    dtype: str
    shape: Ints  # of x
    options: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return self.options.get(name, self.operation.options[name].default)

    @cached_property
    def id(self) -> str:
        direction = "backward" if self.backward else "forward"
        parts = [self.operation.name, self.mode, direction, self.dtype, write(self.shape)]
        for name, option in self.operation.options.items():
            if (value := self.options.get(name, option.default)) != option.default:
                parts.append(name if value is True else f"{name}={write(value)}")
        return "/".join(parts)

    @property
    def number(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def cost(self) -> int:
        """The elements in the case's largest tensor."""
        return max(map(math.prod, self.operation.shapes(self).values()))

    def but(self, shape: Ints | None = None, **options: Any) -> Self:
        """This case with another shape or other options. `in_` stands for `in`."""
        changes = {name.rstrip("_"): value for name, value in options.items()}
        return replace(self, shape=shape or self.shape, options={**self.options, **changes})

    def held(self, scalar: float) -> float:
        """A scalar as the kernel gets it."""
        return float(self.number.working.dtype.type(scalar))

    def draw(self, name: str, shape: Ints, pattern: str = "typical") -> Array:
        is_broadcast = self["in"] == "broadcast" and name != "out"
        seed, drawn = f"{self.id} {name}", (1, *shape[1:]) if is_broadcast else shape
        if pattern in data.GROUPED:
            values = data.draw_grouped(
                seed, pattern, drawn, self.operation.group(self), self.number
            )
        else:
            values = data.draw(seed, pattern, drawn, self.number)
        return np.broadcast_to(values, shape) if is_broadcast else values

    def forward(self) -> Self:
        """The call whose output a chained gradient is given."""
        plain = self.but(chained=False, dy=None, inplace=False, alpha=1.0, beta=0.0)
        return replace(plain, backward=False)


class Operation(ABC):
    """All that the suite knows about one operation."""

    name: str
    modes: Sequence[str]
    options: Mapping[str, Option]
    has_sums = True  # the bound of a long sum that cancels can exceed its value

    @abstractmethod
    def normalized(self, case: Case) -> Case:
        """Fill in what an id may leave out, and raise ValueError if it makes no sense."""

    @abstractmethod
    def shapes(self, case: Case) -> dict[str, Ints]:
        """The shapes of the inputs, in the order of the array function, and then of "out"."""

    @abstractmethod
    def group(self, case: Case) -> Ints:
        """The extents of a box of x that holds a whole row or window."""

    @abstractmethod
    def inputs(self, case: Case) -> dict[str, Array]:
        """Generate the inputs."""

    @abstractmethod
    def arguments(self, case: Case, arrays: Arrays) -> tuple[Arrays, tuple[Any, ...], Any]:
        """The arrays, the other positional arguments and the keywords of the array function."""

    @abstractmethod
    def boxes(self, case: Case) -> Iterator[Box]:
        """Divide the output into boxes that are cheap to judge one at a time."""

    @abstractmethod
    def estimate(self, case: Case, inputs: Arrays, box: Box) -> Estimate:
        """The exact result in a box of the output before blending, with its error bound."""

    @abstractmethod
    def cases(self) -> Iterator[Case]:
        """The cases of the default run. Those that share a kernel stand together."""

    @abstractmethod
    def large_cases(self) -> Iterator[Case]:
        """The cases that need many GiB."""

    @abstractmethod
    def random_case(self, chance: random.Random, dtype: str, backward: bool, size: int) -> Case:
        """A case with about `size` elements, for `hunt`."""

    def sources(self, case: Case, index: Ints) -> dict[str, Any]:
        """For a failure's message: the index of the inputs on which one output depends."""
        return dict.fromkeys(list(self.shapes(case))[:-1], index)

    def layout(self, case: Case, name: str) -> str:
        return str(case["out" if name == "out" else "in"])

    def is_repeatable(self, case: Case) -> bool:
        return True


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

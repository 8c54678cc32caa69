"""A case: one call of one operation, and the id that says all there is to say about it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from conformance.cases import data
from conformance.cases.layouts import own_layouts
from conformance.cases.numerics import FORMATS, Array, Format, Ints

if TYPE_CHECKING:
    from conformance.cases.engines import Configuration
    from conformance.cases.operation import Operation

Arrays = Mapping[str, Array]


class Option(NamedTuple):
    """A `name=value` part of an id. One whose default is False is a bare word."""

    read: Callable[[str], Any]
    default: Any = None
    changes_inputs: bool = True  # false for one that only says how to compute, as an engine does
    picks_plans: bool = False  # cases that differ in it share no plan, so workers can divide them
    keeps_plans: bool = False  # cases that differ only in it share all plans, and so one worker


class Role(Flag):
    IN = auto()
    OUT = auto()
    BOTH = IN | OUT


class TensorSpec(NamedTuple):
    """One of a case's tensors, as its operation declares it."""

    shape: Ints
    format: Format
    role: Role = Role.IN
    layout: str = "nchw"
    replaces: str | None = None  # the input whose very memory this output is


def write(value: Any) -> str:
    """Spell a value as ids do."""
    if isinstance(value, tuple):
        return ("x" if isinstance(value[0], int) else ",").join(map(write, value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(frozen=True, eq=False)
class Case:
    operation: "Operation"
    mode: str
    direction: str
    dtype: str
    shape: Ints  # of the main input
    options: Mapping[str, Any] = field(default_factory=dict)
    configuration: "Configuration | None" = None  # set while one engine of several is judged

    def __getitem__(self, name: str) -> Any:
        return self.options.get(name, self.operation.options[name].default)

    @cached_property
    def id(self) -> str:
        parts = [self.operation.name, self.mode, self.direction, self.dtype, write(self.shape)]
        for name, option in self.operation.options.items():
            if (value := self.options.get(name, option.default)) != option.default:
                parts.append(name if value is True else f"{name}={write(value)}")
        return "/".join(parts)

    @property
    def seed(self) -> str:
        """The id, without the options that must not change the inputs."""
        known = self.operation.options
        kept = {name: value for name, value in self.options.items() if known[name].changes_inputs}
        return self.id if len(kept) == len(self.options) else replace(self, options=kept).id

    @property
    def is_gradient(self) -> bool:
        return self.direction != self.operation.directions[0]

    @property
    def notes(self) -> frozenset[str]:
        """What the engine at hand declares of its arithmetic."""
        return self.configuration.notes if self.configuration else frozenset()

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    @cached_property
    def tensors(self) -> Mapping[str, TensorSpec]:
        declared, own = self.operation.tensors(self), own_layouts(self.options.get("strides"))
        return {n: t._replace(layout=own[n]) if n in own else t for n, t in declared.items()}

    @cached_property
    def outputs(self) -> list[str]:
        """The names of the tensors that the call writes, the main one first."""
        return [name for name, tensor in self.tensors.items() if Role.OUT in tensor.role]

    @cached_property
    def cost(self) -> int:
        """The elements in the case's largest tensor."""
        return max(math.prod(tensor.shape) for tensor in self.operation.tensors(self).values())

    def but(self, shape: Ints | None = None, **options: Any) -> Self:
        """This case with another shape or other options. `in_` stands for `in`."""
        changes = {name.rstrip("_"): value for name, value in options.items()}
        return replace(self, shape=shape or self.shape, options={**self.options, **changes})

    def as_received(self, scalar: float) -> float:
        """A scalar as the kernel gets it."""
        return float(self.format.working.dtype.type(scalar))

    def draw(
        self, name: str, shape: Ints, pattern: str = "typical", format: Format | None = None
    ) -> Array:
        """The values of one tensor, which depend on nothing but the seed and its name."""
        is_broadcast, format = self.operation.is_broadcast(self, name), format or self.format
        seed, drawn = f"{self.seed} {name}", (1, *shape[1:]) if is_broadcast else shape
        if pattern in data.GROUPED:
            values = data.draw_grouped(seed, pattern, drawn, self.operation.group(self), format)
        else:
            values = data.draw(seed, pattern, drawn, format)
        return np.broadcast_to(values, shape) if is_broadcast else values

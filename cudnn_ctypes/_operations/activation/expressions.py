"""Pointwise expressions, written as arithmetic and flattened into graph nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Value: TypeAlias = "Expression | float"
Settings = tuple[tuple[str, float], ...]

# Unique ids: the tensors count from 1, the scalars and the steps' results from these.
FIRST_SCALAR, FIRST_STEP = 100, 1000


@dataclass(frozen=True, eq=False)
class Expression:
    """A pointwise mode applied to operands, or with `tensor` set, an input."""

    mode: str = ""
    operands: tuple[Value, ...] = ()
    settings: Settings = ()
    tensor: str | None = None

    def __add__(self, other: Value) -> "Expression":
        return apply("ADD", self, other)

    def __sub__(self, other: Value) -> "Expression":
        return apply("SUB", self, other)

    def __rsub__(self, other: float) -> "Expression":
        return self * -1.0 + other

    def __mul__(self, other: Value) -> "Expression":
        return apply("MUL", self, other)

    def __truediv__(self, other: Value) -> "Expression":
        return apply("DIV", self, other)

    def __rtruediv__(self, other: float) -> "Expression":
        return apply("DIV", other, self)

    def __lt__(self, other: float) -> "Expression":
        return apply("CMP_LT", self, other)

    def __gt__(self, other: float) -> "Expression":
        return apply("CMP_GT", self, other)

    def __abs__(self) -> "Expression":
        return apply("ABS", self)

    __radd__ = __add__
    __rmul__ = __mul__


def apply(mode: str, *operands: Value, **settings: float) -> Expression:
    return Expression(mode, operands, tuple(settings.items()))


def where(mask: Expression, chosen: Value, other: Value) -> Expression:
    # A select is documented not to broadcast, so a number is spread over the mask first.
    values = (v if isinstance(v, Expression) else mask * 0.0 + v for v in (chosen, other))
    return apply("BINARY_SELECT", *values, mask)


class Step(NamedTuple):
    mode: str
    operands: tuple[int, ...]  # unique ids
    settings: Settings


def steps_of(
    result: Expression, uids: Mapping[str, int]
) -> tuple[tuple[Step, ...], dict[int, float]]:
    """Return the steps that compute `result`, and the scalars that they use.

    The steps do not hold the scalars' values, so one plan serves any coefficients.
    """
    steps: list[Step] = []
    scalars: dict[int, float] = {}
    done: dict[Expression, int] = {}

    def visit(value: Value) -> int:
        if not isinstance(value, Expression):
            scalars[uid := FIRST_SCALAR + len(scalars)] = value
            return uid
        if value.tensor is not None:
            return uids[value.tensor]
        if value not in done:
            steps.append(Step(value.mode, tuple(map(visit, value.operands)), value.settings))
            done[value] = FIRST_STEP + len(steps) - 1
        return done[value]

    visit(result)
    return tuple(steps), scalars

"""Pointwise expressions, written as arithmetic and flattened into graph nodes."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Value: TypeAlias = "Node | float"
Settings = tuple[tuple[str, float], ...]

# Unique ids: the views count from 1, the scalars and the steps' results from these.
FIRST_SCALAR, FIRST_STEP = 100, 1000


@dataclass(frozen=True, eq=False)
class Node:
    """A pointwise mode applied to operands, or with `view` set, an input."""

    mode: str = ""
    operands: tuple[Value, ...] = ()
    settings: Settings = ()
    view: int | None = None

    def __add__(self, other: Value) -> "Node":
        return node("ADD", self, other)

    def __sub__(self, other: Value) -> "Node":
        return node("SUB", self, other)

    def __rsub__(self, other: float) -> "Node":
        return self * -1.0 + other

    def __mul__(self, other: Value) -> "Node":
        return node("MUL", self, other)

    def __truediv__(self, other: Value) -> "Node":
        return node("DIV", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return node("DIV", other, self)

    def __lt__(self, other: float) -> "Node":
        return node("CMP_LT", self, other)

    def __gt__(self, other: float) -> "Node":
        return node("CMP_GT", self, other)

    def __abs__(self) -> "Node":
        return node("ABS", self)

    __radd__ = __add__
    __rmul__ = __mul__


def node(mode: str, *operands: Value, **settings: float) -> Node:
    return Node(mode, operands, tuple(settings.items()))


def where(mask: Node, chosen: Value, other: Value) -> Node:
    # A select is documented not to broadcast, so a number is spread over the mask first.
    values = (v if isinstance(v, Node) else mask * 0.0 + v for v in (chosen, other))
    return node("BINARY_SELECT", *values, mask)


class Step(NamedTuple):
    mode: str
    operands: tuple[int, ...]  # unique ids
    settings: Settings


def flattened(result: Node) -> tuple[tuple[Step, ...], dict[int, float]]:
    """Return the steps that compute `result`, and the scalars that they use.

    The steps do not hold the scalars' values, so one plan serves any coefficients.
    """
    steps: list[Step] = []
    scalars: dict[int, float] = {}
    done: dict[Node, int] = {}

    def visit(value: Value) -> int:
        if not isinstance(value, Node):
            scalars[uid := FIRST_SCALAR + len(scalars)] = value
            return uid
        if value.view is not None:
            return value.view + 1
        if value not in done:
            steps.append(Step(value.mode, tuple(map(visit, value.operands)), value.settings))
            done[value] = FIRST_STEP + len(steps) - 1
        return done[value]

    visit(result)
    return tuple(steps), scalars

"""Operations with one output, `out = alpha * result + beta * out`, and a gradient."""

import random
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from conformance.cases.case import Case, Option, Role, TensorSpec
from conformance.cases.data import INTEGER_PATTERNS, NAMES
from conformance.cases.layouts import LAYOUTS
from conformance.cases.numerics import Array, Estimate, Ints
from conformance.cases.operation import Chain, Operation
from conformance.cases.options import FLAG, STRIDES, number, one_of

OUT = "out"
FORWARD, BACKWARD = ("forward",), ("backward",)
DIRECTIONS = FORWARD + BACKWARD
COMMON = {
    "in": Option(one_of(LAYOUTS), "nchw"),
    "out": Option(one_of([name for name in LAYOUTS if name != "broadcast"]), "nchw"),
    "strides": STRIDES,
    "inplace": FLAG,
    "alpha": Option(number, 1.0),
    "beta": Option(number, 0.0),
    "data": Option(one_of(NAMES), "typical"),
    "dy": Option(one_of(("typical", "subnormal", "small", "huge"))),  # by default, as the data
    "chained": FLAG,  # the gradient gets the target's own y
}

# What each operation's cases vary. The pairs of layouts are (in, out).
SAME_LAYOUTS = [
    (name, name) for name in ("nhwc", "sliced", "stepped", "transposed", "offset", "spaced")
]
MIXED_LAYOUTS = [("nchw", "nhwc"), ("nhwc", "nchw"), ("sliced", "nchw"), ("nchw", "stepped")]
VIEW_LAYOUTS = [("reversed", "nchw"), ("broadcast", "nchw"), ("nchw", "reversed")]
BLENDS = [(0.3, 0.0), (1.0, 1.0), (-1.7, 0.6), (0.0, 2.0)]
# Around the widths of vectors, warps and blocks.
EDGE_SIZES = (1, 2, 3, 7, 8, 9, 31, 32, 33, 127, 129, 255, 256, 257, 511, 513, 1023, 1024, 1025)
_HUNTED_DATA = ("typical",) * 6 + ("ties", "positive", "negative", "small", "nan")


class BlendedOperation(Operation):
    """Its options include `COMMON`, and all its tensors have the case's dtype."""

    directions: Sequence[str] = DIRECTIONS

    @abstractmethod
    def shapes(self, case: Case) -> dict[str, Ints]:
        """The shapes of the inputs, and then of the output."""

    def layout(self, case: Case, name: str) -> str:
        return str(case["out" if name == OUT else "in"])

    def tensors(self, case: Case) -> dict[str, TensorSpec]:
        format, shapes = case.format, self.shapes(case)
        shape, first = shapes.pop(OUT), next(iter(shapes))
        tensors = {
            n: TensorSpec(s, format, Role.IN, self.layout(case, n)) for n, s in shapes.items()
        }
        role, replaces = (
            Role.BOTH if case["beta"] else Role.OUT,
            first if case.options.get("inplace") else None,
        )
        return tensors | {OUT: TensorSpec(shape, format, role, self.layout(case, OUT), replaces)}

    def normalized(self, case: Case) -> Case:
        if (case["dy"] or case["chained"]) and not case.is_gradient:
            raise ValueError("only a gradient has a dy, or can be chained")
        if case["inplace"] and case["in"] != case["out"]:
            raise ValueError("inplace needs the same layout in and out")
        if case.format.is_integer and case["data"] not in INTEGER_PATTERNS:
            raise ValueError(f"int8 data must be one of {', '.join(INTEGER_PATTERNS)}")
        return case

    def neutral_keywords(self, case: Case) -> dict[str, Any]:
        return {"alpha": 1, "beta": 0}

    def is_broadcast(self, case: Case, name: str) -> bool:
        return case["in"] == "broadcast" and name != OUT

    def stored(self, case: Case, estimate: Estimate, old: Array) -> Estimate:
        alpha, beta = case.as_received(case["alpha"]), case.as_received(case["beta"])
        return estimate.blended(case.format, alpha, beta, old)

    def chain(self, case: Case) -> Chain | None:
        if not case.options.get("chained"):
            return None
        return Chain(forward_of(case), {"x": case.draw("x", case.shape, case["data"])}, {"y": OUT})

    def varied(self, chance: random.Random, case: Case, is_small: bool) -> Case:
        layouts = ["nchw"] * 6 + ["nhwc"] * 3 + (list(LAYOUTS)[:-2] if is_small else [])
        layout = chance.choice(layouts)
        other = layout if chance.random() < 0.85 else chance.choice(layouts)
        alpha, beta = chance.choice(BLENDS) if chance.random() < 0.2 else (1.0, 0.0)
        data = chance.choice(_HUNTED_DATA)
        return case.but(in_=layout, out=other, alpha=alpha, beta=beta, data=data)

    def simpler(self, case: Case) -> Iterator[Case]:
        for name in "alpha", "beta", "data", "in", "out":
            yield case.but(None, **{name: self.options[name].default})
        yield case.but(in_="nchw", out="nchw")
        yield from super().simpler(case)


def blend_of(case: Case) -> dict[str, Any]:
    """The keywords that every such function takes."""
    return {"alpha": case["alpha"], "beta": case["beta"]}


def forward_of(case: Case) -> Case:
    """The call whose output a gradient is given."""
    plain = case.but(chained=False, dy=None, inplace=False, alpha=1.0, beta=0.0)
    return replace(plain, direction="forward")

"""Activation: `activation/MODE/DIRECTION/DTYPE/SHAPE[/coef=...][/nan=ignore]`."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.cases import engines, options, portable
from conformance.cases.blended import (
    COMMON,
    OUT,
    BlendedOperation,
    blend_of,
)
from conformance.cases.case import Arrays, Case, Option
from conformance.cases.numerics import Array, Estimate, Ints
from conformance.cases.operation import Arguments
from conformance.cases.shapes import Box, boxes, random_shape
from conformance.operations.activation import cases, reference

BOX = 2**15  # elements; the reference's temporaries then stay in the CPU's cache


class Activation(BlendedOperation):
    name = "activation"
    is_elementwise = True
    modes = tuple(cases.COEFFICIENTS)
    options = {  # noqa: RUF012
        "coef": Option(options.numbers, ()),
        "nan": options.NAN,
        **COMMON,
        **engines.OPTIONAL_GRAPH,
    }

    def normalized(self, case: Case) -> Case:
        usual = cases.COEFFICIENTS[case.mode][0]
        if len(case["coef"] or usual) != len(usual):
            raise ValueError(f"{case.mode} takes {len(usual)} values in coef")
        if case.format.is_integer and (case.is_gradient or case.mode not in cases.INTEGER_MODES):
            raise ValueError("int8 has a meaning only in the forward relu and clipped_relu")
        engines.check_optional_graph(case)
        return super().normalized(case.but(coef=case["coef"] or usual))

    def shapes(self, case: Case) -> dict[str, Ints]:
        return dict.fromkeys(("dy", "x", "y", OUT) if case.is_gradient else ("x", OUT), case.shape)

    def inputs(self, case: Case) -> dict[str, Array]:
        x = case.draw("x", case.shape, case["data"])
        if not case.is_gradient:
            return {"x": x}
        y, coef = np.empty_like(x), [case.as_received(value) for value in case["coef"]]
        for box in self.boxes(case):
            exact = reference.function(case.mode, x[box].astype(np.float64), coef, portable)
            y[box] = case.format.rounded(exact)
        dy = case.draw(
            "dy", case.shape, case["dy"] or ("nan" if case["data"] == "nan" else "typical")
        )
        return {"dy": dy, "x": x, "y": y}

    def arguments(self, case: Case, arrays: Arrays) -> Arguments:
        coef = case["coef"][0] if len(case["coef"]) == 1 else case["coef"] or None
        return Arguments(arrays, (case.mode,), {"coef": coef, "nan": case["nan"], **blend_of(case)})

    def neutral_keywords(self, case: Case) -> dict[str, Any]:
        coef = 1 if case.mode in ("elu", "swish") else None  # there it is a plain factor
        return super().neutral_keywords(case) | {"coef": coef, "nan": "propagate"}

    def boxes(self, case: Case, output: str = OUT) -> Iterator[Box]:
        return boxes(case.shape, BOX)

    def estimate(self, case: Case, inputs: Arrays, box: Box, output: str = OUT) -> Estimate:
        format, coef = case.format, [case.as_received(value) for value in case["coef"]]
        x = inputs["x"][box].astype(format.exact)
        if not case.is_gradient:
            return reference.forward(case.mode, x, coef, case["nan"], format)
        dy, y = (inputs[name][box].astype(format.exact) for name in ("dy", "y"))
        return reference.backward(case.mode, dy, x, y, coef, format)

    def cases(self) -> Iterator[Case]:
        return cases.default(self)

    def large_cases(self) -> Iterator[Case]:
        return cases.large(self)

    def random_case(self, chance: random.Random, dtype: str, direction: str, size: int) -> Case:
        # GELU's two forms share one draw, so that a seed goes on giving its other cases.
        drawn = tuple(mode for mode in self.modes if mode != "gelu_tanh")
        mode = chance.choice(cases.LEGACY_MODES * 8 + drawn)  # the others need slow plans
        mode = "gelu_tanh" if mode == "gelu" and size % 2 else mode
        coef = chance.choice(cases.COEFFICIENTS[mode])
        shape = random_shape(chance, size, chance.randint(1, 5))
        return Case(self, mode, direction, dtype, shape, {"coef": coef})


OPERATION = Activation()

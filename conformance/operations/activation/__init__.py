"""Activation: `activation/MODE/DIRECTION/DTYPE/SHAPE[/coef=...][/nan=ignore]`."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance import options, portable
from conformance.case import Arrays, Box, Case, Operation, Option, boxes, random_shape
from conformance.numerics import Array, Estimate, Ints
from conformance.operations.activation import cases, reference

BOX = 2**15  # elements; the reference's temporaries then stay in the CPU's cache


class Activation(Operation):
    name = "activation"
    has_sums = False
    modes = tuple(cases.COEFFICIENTS)
    options = {"coef": Option(options.numbers, ()), "nan": options.NAN, **options.COMMON}  # noqa: RUF012

    def normalized(self, case: Case) -> Case:
        usual = cases.COEFFICIENTS[case.mode][0]
        if len(case["coef"] or usual) != len(usual):
            raise ValueError(f"{case.mode} takes {len(usual)} values in coef")
        if case.number.is_integer and (case.backward or case.mode not in cases.INTEGER_MODES):
            raise ValueError("int8 has a meaning only in the forward relu and clipped_relu")
        return case.but(coef=case["coef"] or usual)

    def shapes(self, case: Case) -> dict[str, Ints]:
        return dict.fromkeys(("dy", "x", "y", "out") if case.backward else ("x", "out"), case.shape)

    def group(self, case: Case) -> Ints:
        return (*[1] * (len(case.shape) - 1), 32)  # a warp's worth

    def inputs(self, case: Case) -> dict[str, Array]:
        x = case.draw("x", case.shape, case["data"])
        if not case.backward:
            return {"x": x}
        y, coef = np.empty_like(x), [case.held(value) for value in case["coef"]]
        for box in self.boxes(case):
            exact = reference.function(case.mode, x[box].astype(np.float64), coef, portable)
            y[box] = case.number.rounded(exact)
        dy = case.draw(
            "dy", case.shape, case["dy"] or ("nan" if case["data"] == "nan" else "typical")
        )
        return {"dy": dy, "x": x, "y": y}

    def arguments(self, case: Case, arrays: Arrays) -> tuple[Arrays, tuple[Any, ...], Any]:
        coef = case["coef"][0] if len(case["coef"]) == 1 else case["coef"] or None
        return arrays, (case.mode,), {"coef": coef, "nan": case["nan"]}

    def boxes(self, case: Case) -> Iterator[Box]:
        return boxes(case.shape, BOX)

    def estimate(self, case: Case, inputs: Arrays, box: Box) -> Estimate:
        number, coef = case.number, [case.held(value) for value in case["coef"]]
        x = inputs["x"][box].astype(number.exact)
        if not case.backward:
            return reference.forward(case.mode, x, coef, case["nan"], number)
        dy, y = (inputs[name][box].astype(number.exact) for name in ("dy", "y"))
        return reference.backward(case.mode, dy, x, y, coef, number)

    def cases(self) -> Iterator[Case]:
        return cases.default(self)

    def large_cases(self) -> Iterator[Case]:
        return cases.large(self)

    def random_case(self, chance: random.Random, dtype: str, backward: bool, size: int) -> Case:
        mode = chance.choice(cases.LEGACY_MODES * 8 + self.modes)  # the others need slow plans
        coef = chance.choice(cases.COEFFICIENTS[mode])
        shape = random_shape(chance, size, chance.randint(1, 5))
        return Case(self, mode, backward, dtype, shape, {"coef": coef})


ACTIVATION = Activation()

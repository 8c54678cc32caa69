"""An operation from outside the packages: each row's largest value, and as an int8 its place."""

import os

import numpy as np

from conformance.cases.case import Case, Option, Role, TensorSpec
from conformance.cases.numerics import FLOATS, FORMATS, Estimate
from conformance.cases.operation import Arguments, Operation
from conformance.cases.shapes import boxes, log_uniform


class Peak(Operation):
    name = "peak"
    modes = ("first",)
    directions = ("search",)
    options = {"engine": Option(int, 0, changes_inputs=False)}  # noqa: RUF012

    def normalized(self, case):
        if len(case.shape) != 2 or case.shape[1] > 127:
            raise ValueError("it takes rows of at most 127 elements")
        return case

    def tensors(self, case):
        return {
            "x": TensorSpec(case.shape, case.format, layout="sliced"),
            "value": TensorSpec(case.shape[:1], case.format, Role.OUT),
            "place": TensorSpec(case.shape[:1], FORMATS["int8"], Role.OUT, "stepped"),
        }

    def inputs(self, case):
        return {"x": case.draw("x", case.shape)}

    def arguments(self, case, arrays):
        return Arguments(arrays, (), {})

    def boxes(self, case, output):
        return boxes(case.tensors[output].shape, 1000)

    def estimate(self, case, inputs, box, output):
        rows = inputs["x"][box].astype(np.float64)
        if output == "value" and os.environ.get("TROUBLE") == "wide bound":
            return Estimate(rows.max(1), abs(rows.max(1)))
        return Estimate(rows.max(1) if output == "value" else rows.argmax(1) * 1.0)

    def cases(self):
        return (Case(self, "first", "search", dtype, (9, n)) for dtype in FLOATS for n in (5, 99))

    def random_case(self, chance, dtype, direction, size):
        return Case(self, "first", direction, dtype, (size, log_uniform(chance, 127)))


OPERATION = Peak()

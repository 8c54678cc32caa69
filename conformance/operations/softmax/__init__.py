"""Softmax: `softmax/ALGORITHM/DIRECTION/DTYPE/SHAPE[/axis=N or instance]`."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.cases import portable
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
from conformance.operations.softmax import cases, reference
from conformance.operations.softmax.reference import axes

LONGEST_ROW = 2**24  # a longer float32 sum has no useful worst-case bound


def _axis(text: str) -> int | str:
    return text if text == "instance" else int(text)


class Softmax(BlendedOperation):
    name = "softmax"
    modes = cases.ALGORITHMS
    options = {"axis": Option(_axis, 1), **COMMON}  # noqa: RUF012

    def normalized(self, case: Case) -> Case:
        rank = len(case.shape)
        axis = 1 if case["axis"] == "instance" else case["axis"]
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is out of range for {rank} axes")
        case = case.but(axis=axis % rank) if axis < 0 else case
        if np.prod([case.shape[axis] for axis in axes(case)]) > LONGEST_ROW:
            raise ValueError(f"a softmax may sum over at most {LONGEST_ROW} elements")
        if case.format.is_integer and case.is_gradient:
            raise ValueError("a gradient needs a float dtype")
        return super().normalized(case)

    def shapes(self, case: Case) -> dict[str, Ints]:
        return dict.fromkeys(("dy", "y", OUT) if case.is_gradient else ("x", OUT), case.shape)

    def group(self, case: Case) -> Ints:
        return tuple(n if axis in axes(case) else 1 for axis, n in enumerate(case.shape))

    def inputs(self, case: Case) -> dict[str, Array]:
        x = case.draw("x", case.shape, case["data"])
        if not case.is_gradient:
            return {"x": x}
        y = np.empty_like(x)
        for box in self.boxes(case):
            shifted = x[box].astype(np.float64)
            shifted -= shifted.max(axes(case), keepdims=True)
            total = terms = portable.exp(shifted)
            for axis in axes(case):  # unlike sum, cumsum adds in one fixed order
                total = total.cumsum(axis).take([-1], axis)
            exact = shifted - portable.log(total) if case.mode == "log" else terms / total
            y[box] = case.format.rounded(exact)
        pattern = case["dy"] or ("positive" if case["data"] == "positive" else "typical")
        return {"dy": case.draw("dy", case.shape, pattern), "y": y}

    def arguments(self, case: Case, arrays: Arrays) -> Arguments:
        if case.format.is_integer:
            raise NotImplementedError("the array functions have no integer softmax")
        keywords = {"algorithm": case.mode, **blend_of(case)}
        if case["axis"] != "instance":
            return Arguments(arrays, (case["axis"],), keywords)
        order = (0, *sorted(axes(case), key=lambda axis: -abs(arrays[OUT].strides[axis])))
        try:
            rows = {
                name: array.transpose(order).reshape(case.shape[0], -1, copy=False)
                for name, array in arrays.items()
            }
        except ValueError:
            raise NotImplementedError("these views have no single axis for an instance") from None
        return Arguments(rows, (1,), keywords)

    def neutral_keywords(self, case: Case) -> dict[str, Any]:
        return super().neutral_keywords(case) | {"algorithm": "accurate"}

    def boxes(self, case: Case, output: str = OUT) -> Iterator[Box]:
        return boxes(case.shape, 2**15, self.group(case))

    def estimate(self, case: Case, inputs: Arrays, box: Box, output: str = OUT) -> Estimate:
        exact = {name: array[box].astype(case.format.exact) for name, array in inputs.items()}
        if case.is_gradient:
            return reference.backward(case.mode, exact["dy"], exact["y"], axes(case), case.format)
        return reference.forward(case.mode, exact["x"], axes(case), case.format)

    def sources(self, case: Case, index: Ints, output: str) -> dict[str, Any]:
        row = tuple(slice(None) if axis in axes(case) else i for axis, i in enumerate(index))
        return dict.fromkeys(super().sources(case, index, output), row)

    def cases(self) -> Iterator[Case]:
        return cases.default(self)

    def large_cases(self) -> Iterator[Case]:
        yield Case(self, "accurate", "forward", "float16", (2, 16, 8481, 8481), {"inplace": True})

    def random_case(self, chance: random.Random, dtype: str, direction: str, size: int) -> Case:
        shape = random_shape(chance, size, chance.randint(2, 5))
        axis = chance.choice((1, 1, "instance", chance.randrange(len(shape))))
        return Case(self, chance.choice(self.modes), direction, dtype, shape, {"axis": axis})


OPERATION = Softmax()

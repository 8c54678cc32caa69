"""Softmax: `softmax/ALGORITHM/DIRECTION/DTYPE/SHAPE[/axis=N or instance]`."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance import options, portable
from conformance.case import Arrays, Box, Case, Operation, Option, boxes, random_shape
from conformance.numerics import Array, Estimate, Ints
from conformance.operations.softmax import cases, reference

LONGEST_ROW = 2**24  # a longer float32 sum has no useful worst-case bound


def _axis(text: str) -> int | str:
    return text if text == "instance" else int(text)


def axes(case: Case) -> Ints:
    """The axes over which a case sums."""
    return tuple(range(1, len(case.shape))) if case["axis"] == "instance" else (case["axis"],)


class Softmax(Operation):
    name = "softmax"
    modes = cases.ALGORITHMS
    options = {"axis": Option(_axis, 1), **options.COMMON}  # noqa: RUF012

    def normalized(self, case: Case) -> Case:
        rank = len(case.shape)
        axis = 1 if case["axis"] == "instance" else case["axis"]
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is out of range for {rank} axes")
        case = case.but(axis=axis % rank) if axis < 0 else case
        if np.prod([case.shape[axis] for axis in axes(case)]) > LONGEST_ROW:
            raise ValueError(f"a softmax may sum over at most {LONGEST_ROW} elements")
        if case.number.is_integer and case.backward:
            raise ValueError("a gradient needs a float dtype")
        return case

    def shapes(self, case: Case) -> dict[str, Ints]:
        return dict.fromkeys(("dy", "y", "out") if case.backward else ("x", "out"), case.shape)

    def group(self, case: Case) -> Ints:
        return tuple(n if axis in axes(case) else 1 for axis, n in enumerate(case.shape))

    def inputs(self, case: Case) -> dict[str, Array]:
        x = case.draw("x", case.shape, case["data"])
        if not case.backward:
            return {"x": x}
        y = np.empty_like(x)
        for box in self.boxes(case):
            shifted = x[box].astype(np.float64)
            shifted -= shifted.max(axes(case), keepdims=True)
            total = terms = portable.exp(shifted)
            for axis in axes(case):  # unlike sum, cumsum adds in one fixed order
                total = total.cumsum(axis).take([-1], axis)
            exact = shifted - portable.log(total) if case.mode == "log" else terms / total
            y[box] = case.number.rounded(exact)
        pattern = case["dy"] or ("positive" if case["data"] == "positive" else "typical")
        return {"dy": case.draw("dy", case.shape, pattern), "y": y}

    def arguments(self, case: Case, arrays: Arrays) -> tuple[Arrays, tuple[Any, ...], Any]:
        if case.number.is_integer:
            raise NotImplementedError("the array functions have no integer softmax")
        if case["axis"] != "instance":
            return arrays, (case["axis"],), {"algorithm": case.mode}
        order = (0, *sorted(axes(case), key=lambda axis: -abs(arrays["out"].strides[axis])))
        try:
            rows = {
                name: array.transpose(order).reshape(case.shape[0], -1, copy=False)
                for name, array in arrays.items()
            }
        except ValueError:
            raise NotImplementedError("these views have no single axis for an instance") from None
        return rows, (1,), {"algorithm": case.mode}

    def boxes(self, case: Case) -> Iterator[Box]:
        return boxes(case.shape, 2**15, self.group(case))

    def estimate(self, case: Case, inputs: Arrays, box: Box) -> Estimate:
        exact = {name: array[box].astype(case.number.exact) for name, array in inputs.items()}
        if case.backward:
            return reference.backward(case.mode, exact["dy"], exact["y"], axes(case), case.number)
        return reference.forward(case.mode, exact["x"], axes(case), case.number)

    def sources(self, case: Case, index: Ints) -> dict[str, Any]:
        row = tuple(slice(None) if axis in axes(case) else i for axis, i in enumerate(index))
        return dict.fromkeys(super().sources(case, index), row)

    def cases(self) -> Iterator[Case]:
        return cases.default(self)

    def large_cases(self) -> Iterator[Case]:
        yield Case(self, "accurate", False, "float16", (2, 16, 8481, 8481), {"inplace": True})

    def random_case(self, chance: random.Random, dtype: str, backward: bool, size: int) -> Case:
        shape = random_shape(chance, size, chance.randint(2, 5))
        axis = chance.choice((1, 1, "instance", chance.randrange(len(shape))))
        return Case(self, chance.choice(self.modes), backward, dtype, shape, {"axis": axis})


SOFTMAX = Softmax()

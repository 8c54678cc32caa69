"""Pooling: `pool/MODE/DIRECTION/DTYPE/SHAPE/window=...[/stride=...][/padding=...][/ceil]`."""

import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.cases import engines, options
from conformance.cases.blended import (
    COMMON,
    OUT,
    BlendedOperation,
    blend_of,
)
from conformance.cases.case import Arrays, Case, Option
from conformance.cases.numerics import Array, Estimate, Ints
from conformance.cases.operation import Arguments
from conformance.cases.shapes import Box, boxes, lessened, log_uniform, random_shape
from conformance.operations.pooling import cases, reference

BOX = 2**17  # input elements
MOST_WORK = 2**34  # outputs times window in a random case: seconds on a GPU


class Pooling(BlendedOperation):
    name = "pool"
    modes = cases.MODES
    hunts_large_cases = True  # its 32-bit indices overflow on large planes
    options = {  # noqa: RUF012
        "window": Option(options.sizes, picks_plans=True),
        "stride": Option(options.sizes),
        "padding": Option(options.sizes),
        "ceil": options.FLAG,
        "unguarded": options.FLAG,  # cudnn-graph then takes cuDNN's first engine, safe or not
        "nan": options.NAN,
        **COMMON,
        **engines.OPTIONAL_GRAPH,
    }

    def normalized(self, case: Case) -> Case:
        axes = len(case.shape) - 2
        if not 1 <= axes <= 3:
            raise ValueError("the shape must have N, C and 1 to 3 spatial axes")
        if case["window"] is None:
            raise ValueError("it needs a window, such as window=3x3")
        given = case["window"], case["stride"] or case["window"], case["padding"] or (0,)
        window, stride, padding = (
            values * axes if len(values) == 1 else values for values in given
        )
        if {len(window), len(stride), len(padding)} != {axes}:
            raise ValueError(f"window, stride and padding must have 1 or {axes} values")
        if not 1 <= min(window + stride) <= max(window + stride) < 2**31:
            raise ValueError("window and stride must be from 1 to 2^31 - 1")
        if any(pad >= size for pad, size in zip(padding, window, strict=True)):
            raise ValueError("padding must be smaller than the window")
        case = case.but(window=window, stride=stride, padding=padding)
        if min(reference.pooled_shape(case)) < 1:
            raise ValueError("the window does not fit the padded input")
        padded = math.prod(case.shape[:2]) * math.prod(map(max, case.shape[2:], window))
        if padded > 4 * math.prod(case.shape) + 2**20:
            raise ValueError("the window is far larger than the input")
        if case["inplace"] or (
            case.is_gradient and (case.format.is_integer or case["nan"] == "ignore")
        ):
            raise ValueError(
                "pooling is never in place, and its gradient has no int8 or nan=ignore"
            )
        engines.check_optional_graph(case)
        return super().normalized(case)

    def shapes(self, case: Case) -> dict[str, Ints]:
        x, y = case.shape, reference.pooled_shape(case)
        return {"dy": y, "x": x, "y": y, OUT: x} if case.is_gradient else {"x": x, OUT: y}

    def layout(self, case: Case, name: str) -> str:
        return super().layout(case, OUT if case.is_gradient and name == "x" else name)

    def group(self, case: Case) -> Ints:
        pairs = zip(case["window"], case["stride"], strict=True)
        return (1, 1, *(size + step - 1 for size, step in pairs))

    def inputs(self, case: Case) -> dict[str, Array]:
        x = case.draw("x", case.shape, case["data"])
        if not case.is_gradient:
            return {"x": x}
        y = np.empty(reference.pooled_shape(case), x.dtype)
        for box in self._boxes(case, y.shape, case["stride"]):
            region = reference.Region(case, box)
            y[box] = case.format.rounded(region.value(x[region.inputs].astype(np.float64)))
        pattern = case["dy"] or ("positive" if case["data"] == "positive" else "typical")
        return {"dy": case.draw("dy", y.shape, pattern), "x": x, "y": y}

    def arguments(self, case: Case, arrays: Arrays) -> Arguments:
        keywords = {"stride": case["stride"], "padding": case["padding"], "ceil_mode": case["ceil"]}
        keywords |= {} if case.is_gradient else {"nan": case["nan"]}
        positional = case.mode.removesuffix("_plain"), case["window"]
        return Arguments(arrays, positional, keywords | blend_of(case))

    def neutral_keywords(self, case: Case) -> dict[str, Any]:
        sliding = {"stride": case["window"], "padding": (0,) * len(case["window"])}
        return super().neutral_keywords(case) | sliding | {"ceil_mode": False, "nan": "propagate"}

    def boxes(self, case: Case, output: str = OUT) -> Iterator[Box]:
        steps = (1,) * len(case["stride"]) if case.is_gradient else case["stride"]
        return self._boxes(case, self.shapes(case)[OUT], steps)

    def _boxes(self, case: Case, shape: Ints, steps: Ints) -> Iterator[Box]:
        # Boxes several windows long keep the overlap between them a fixed share of the work.
        least = (
            8 * (size - 1) // step + 1 for size, step in zip(case["window"], steps, strict=True)
        )
        return boxes(shape, max(1, BOX * math.prod(shape) // case.cost), (1, 1, *least))

    def estimate(self, case: Case, inputs: Arrays, box: Box, output: str = OUT) -> Estimate:
        if case.is_gradient:
            return reference.backward(case, inputs["dy"], inputs["x"], box)
        return reference.forward(case, inputs["x"], box)

    def sources(self, case: Case, index: Ints, output: str) -> dict[str, Any]:
        pairs = [
            (a, slice(i, i + 1)) for a, i in zip(reference.geometry(case), index[2:], strict=True)
        ]
        if case.is_gradient:
            return {"x": index, "dy": (*index[:2], *(axis.windows(i) for axis, i in pairs))}
        return {"x": (*index[:2], *(axis.inputs(i) for axis, i in pairs))}

    def simpler(self, case: Case) -> Iterator[Case]:
        yield from super().simpler(case)
        yield case.but(ceil=False)
        for name, least in ("window", 1), ("stride", 1), ("padding", 0):
            yield from (case.but(None, **{name: values}) for values in lessened(case[name], least))

    def is_repeatable(self, case: Case) -> bool:
        return not (case.is_gradient and case.mode == "max_plain")

    def cases(self) -> Iterator[Case]:
        return cases.default(self)

    def large_cases(self) -> Iterator[Case]:
        return cases.large(self)

    def random_case(self, chance: random.Random, dtype: str, direction: str, size: int) -> Case:
        images = random_shape(chance, chance.choice((1, log_uniform(chance, size))), 2)
        plane = random_shape(chance, max(1, size // math.prod(images)), chance.randint(1, 3))
        window: Ints = ()
        for n in reversed(plane):
            most = max(1, min(n + 1, 4096, MOST_WORK // size // math.prod(window)))
            window = (log_uniform(chance, chance.choice((most, most, min(most, 4)))), *window)
        settings = {
            "window": window,
            "stride": tuple(
                chance.choice((1, 1, 1, 2, log_uniform(chance, n + 1))) for n in window
            ),
            "padding": tuple(chance.choice((0, n // 2, chance.randrange(n))) for n in window),
            "ceil": chance.random() < 0.3,
        }
        return Case(self, chance.choice(self.modes), direction, dtype, images + plane, settings)


OPERATION = Pooling()

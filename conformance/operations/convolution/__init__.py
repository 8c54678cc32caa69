"""Convolution: `convolution/plain/DIRECTION/DTYPE/SHAPE/filters=K/window=RxS[/OPTION...]`."""

import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.cases import engines, options
from conformance.cases.blended import COMMON, OUT, BlendedOperation, blend_of
from conformance.cases.case import Arrays, Case, Option
from conformance.cases.layouts import MISALIGNED, PACKED
from conformance.cases.numerics import Array, Estimate, Ints
from conformance.cases.operation import Arguments
from conformance.cases.shapes import Box
from conformance.operations.convolution import bounds, cases, data, geometry, hunting, reference
from cudnn_ctypes._internal.calls import convolution_algorithms

MOST_WORK = 2**41  # see `reference.work`; about a minute on one core
# How much longer than on exact data the reference takes: in float64, and in long double.
_SLOWER, _MUCH_SLOWER = 4, 2**10
_ERRATA_NAMES = dict(
    zip(geometry.DIRECTIONS, ("ConvFwd", "ConvBwdData", "ConvBwdFilter"), strict=True)
)
_PER_AXIS = {"window": None, "stride": 1, "padding": 0, "padding_after": None, "dilation": 1}


class Convolution(BlendedOperation):
    name = "convolution"
    modes = ("plain",)
    directions = geometry.DIRECTIONS
    is_screened = True
    remedy = "Choose another engine or algorithm, or change the layer as docs/defects.md shows."
    options = {  # noqa: RUF012
        "filters": Option(options.count),
        **dict.fromkeys(_PER_AXIS, Option(options.sizes)),
        "groups": Option(options.count, 1),
        "bias": options.FLAG,
        "residual": Option(options.number),  # the factor of a tensor z that is added too
        "activation": Option(options.one_of(["relu"])),
        "tf32": options.FLAG,
        **{name: COMMON[name] for name in ("in", "out")},
        "w": Option(COMMON["out"].read),  # the layout of w or its gradient, if not as those say
        **{name: COMMON[name] for name in ("strides", "alpha", "beta")},
        "data": Option(options.one_of(data.PATTERNS), data.EXACT),
        **engines.OPTIONS,
    }

    def normalized(self, case: Case) -> Case:
        case = _with_every_axis(case)
        if not case["filters"]:
            raise ValueError("it needs a number of filters, such as filters=64")
        if not case["groups"] or case.shape[1] % case["groups"] or case["filters"] % case["groups"]:
            raise ValueError("groups must divide both the channels and the filters")
        if min(axis.outputs for axis in geometry.axes(case)) < 1:
            raise ValueError("the dilated window does not fit the padded input")
        is_fused = case["bias"] or case["activation"]
        if case.is_gradient and (is_fused or case.format.is_integer):
            raise ValueError("a gradient has no bias, activation or int8")
        if case.format.is_integer and (is_fused or case["data"] not in data.INTEGER_PATTERNS):
            raise ValueError("int8 has no bias or activation, and its data is exact or signs")
        if case["residual"] is not None and not case["bias"]:
            raise ValueError("residual needs a bias")
        if case["tf32"] and case.dtype != "float32":
            raise ValueError("only float32 has tf32")
        engines.check_algorithm(case, convolution_algorithms.algorithms(case.direction))
        if (work := _reference_work(case)) > MOST_WORK:
            raise ValueError(f"its reference costs 2^{math.log2(work):.1f}, and the limit is 2^41")
        return case

    def reference_share(self, case: Case) -> float:
        return _reference_work(case) / MOST_WORK

    def shapes(self, case: Case) -> dict[str, Ints]:
        known = geometry.shapes(case)
        shapes = {name: known[part] for name, part in geometry.PARTS[case.direction].items()}
        shapes |= {"bias": (case["filters"],)} if case["bias"] else {}
        return shapes | ({} if case["residual"] is None else {"z": known["y"]})

    def layout(self, case: Case, name: str) -> str:
        is_filter = geometry.PARTS[case.direction].get(name) == "w"
        return str(case["w"]) if is_filter and case["w"] else super().layout(case, name)

    def is_broadcast(self, case: Case, name: str) -> bool:
        return self.layout(case, name) == "broadcast"

    def inputs(self, case: Case) -> dict[str, Array]:
        return data.inputs(case)

    def arguments(self, case: Case, arrays: Arrays) -> Arguments:
        if case["residual"] is not None:
            raise NotImplementedError("a target's convolution adds no residual")
        stride, before, after, dilation, groups = geometry.settings(case)
        padding = tuple(zip(before, after, strict=True))
        keywords = blend_of(case) | {"stride": stride, "padding": padding, "dilation": dilation}
        keywords |= {"groups": groups, "tf32": case["tf32"]}
        if case.is_gradient:
            return Arguments(arrays, (case.tensors[OUT].shape,), keywords)
        keywords |= {"bias": arrays.get("bias"), "activation": case["activation"]}
        return Arguments({name: arrays[name] for name in ("x", "w", OUT)}, (), keywords)

    def neutral_keywords(self, case: Case) -> dict[str, Any]:
        axes = len(case.shape) - 2
        sliding = {"stride": (1,) * axes, "padding": ((0, 0),) * axes, "dilation": (1,) * axes}
        unfused = {"groups": 1, "tf32": False, "bias": None, "activation": None}
        return super().neutral_keywords(case) | sliding | unfused

    def boxes(self, case: Case, output: str = OUT) -> Iterator[Box]:
        return reference.output_boxes(case)

    def estimate(self, case: Case, inputs: Arrays, box: Box, output: str = OUT) -> Estimate:
        return bounds.estimate(case, inputs, box, bounds.notes_of(case))

    def stored(self, case: Case, estimate: Estimate, old: Array) -> Estimate:
        if estimate.error is not None or not bounds.blends_exactly(case):
            return super().stored(case, estimate, old)
        scaled = estimate.value if case["alpha"] == 1 else case["alpha"] * estimate.value
        return Estimate(scaled + case["beta"] * old.astype(np.float64) if case["beta"] else scaled)

    def tolerance(self, case: Case) -> float | None:
        return bounds.tolerance(case, bounds.notes_of(case))

    def sources(self, case: Case, index: Ints, output: str) -> dict[str, Any]:
        return {}  # a dozen of a thousand signs would tell nothing

    def audit_data(self, case: Case) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return (data.EXACT, *["positive"] * (not case.format.is_integer)), (data.SIGNS,)

    def errata_name(self, case: Case) -> str | None:
        is_plain = (case["alpha"], case["beta"]) == (1, 0) and not case["padding_after"]
        is_packed = {case["in"], case["out"], case["w"] or "nchw"} <= {*PACKED, *MISALIGNED}
        if not (is_plain and is_packed) or case.format.is_integer:
            return None
        if case["residual"] is not None and case["activation"]:
            return "ConvFwd_ADD_ADD_RELU_FWD"
        return None if case["bias"] or case["activation"] else _ERRATA_NAMES[case.direction]

    def cases(self) -> Iterator[Case]:
        return cases.default(self)

    def large_cases(self) -> Iterator[Case]:
        return cases.large(self)

    def random_case(self, chance: random.Random, dtype: str, direction: str, size: int) -> Case:
        return hunting.random_case(self, chance, size)

    def varied(self, chance: random.Random, case: Case, is_small: bool) -> Case:
        return hunting.varied(chance, case, is_small)

    def simpler(self, case: Case) -> Iterator[Case]:
        yield from super().simpler(case)
        yield from hunting.simpler(case)


def _with_every_axis(case: Case) -> Case:
    """Give each option a value for every axis, and drop those that say only the default."""
    count = len(case.shape) - 2
    if not 1 <= count <= 3:
        raise ValueError("the shape must have N, C and 1 to 3 spatial axes")
    if case["window"] is None:
        raise ValueError("it needs a window, such as window=3x3")
    settings: dict[str, Ints | None] = {}
    for name, default in _PER_AXIS.items():
        values = case[name] and case[name] * (count if len(case[name]) == 1 else 1)
        least = 0 if name.startswith("padding") else 1
        if values and (len(values) != count or not least <= min(values) <= max(values) < 2**31):
            raise ValueError(f"{name} must have 1 or {count} values, from {least} to 2^31 - 1")
        settings[name] = None if values == (default,) * count else values
    if settings["padding_after"] == (settings["padding"] or (0,) * count):
        settings["padding_after"] = None
    return case.but(None, **settings)


def _reference_work(case: Case) -> int:
    if case["data"] in data.INTEGER_PATTERNS:
        return reference.work(case)
    return reference.work(case) * (_MUCH_SLOWER if case.dtype == "float64" else _SLOWER)


OPERATION = Convolution()

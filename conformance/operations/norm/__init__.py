"""Normalization: `norm/MODE/DIRECTION/DTYPE/SHAPE[/OPTION...]`."""

import random
from collections.abc import Iterator
from typing import Any

from conformance.cases import engines, options
from conformance.cases.blended import COMMON, DIRECTIONS
from conformance.cases.case import Arrays, Case, Option, TensorSpec
from conformance.cases.numerics import Array, Estimate, Ints
from conformance.cases.operation import Arguments, Operation
from conformance.cases.shapes import Box
from conformance.operations.norm import cases, data, geometry, hunting, reference
from conformance.operations.norm.geometry import BY_CHANNEL, DATA, PARAMETERS, RUNNING, STATISTICS
from cudnn_ctypes._internal.calls import norm_algorithms

LARGEST_GROUP = 2**24  # a longer float32 sum has no useful worst-case bound


class Norm(Operation):
    name = "norm"
    modes = geometry.MODES
    directions = DIRECTIONS
    auxiliary = (*PARAMETERS, *STATISTICS, *RUNNING)
    remedy = "In PyTorch, run the layer within torch.backends.cudnn.flags(enabled=False)."
    options = {  # noqa: RUF012
        "axes": Option(options.count, 1),  # how many of the last axes a row has
        "inference": options.FLAG,
        "running": options.FLAG,  # training updates the running statistics
        "no_bias": options.FLAG,
        "wide_scale": options.FLAG,  # float32 parameters for 16-bit rows
        **{name: COMMON[name] for name in ("in", "out", "strides")},
        "misaligned": Option(options.one_of(("all", *PARAMETERS, *STATISTICS, *RUNNING))),
        "epsilon": Option(options.number, 1e-5, keeps_plans=True),
        "momentum": Option(options.number, 0.1, keeps_plans=True),
        "data": Option(options.one_of(data.PATTERNS), "typical", keeps_plans=True),
        **engines.OPTIONS,
    }

    def normalized(self, case: Case) -> Case:
        if case.format.is_integer:
            raise ValueError("a norm needs a float dtype")
        if case.mode in BY_CHANNEL and len(case.shape) < 2:
            raise ValueError("the shape must have N, C and any spatial axes")
        _check_options(case)
        if geometry.group_size(case) > LARGEST_GROUP:
            raise ValueError(f"at most {LARGEST_GROUP} elements may share their statistics")
        if case["running"] and geometry.group_size(case) == 1:
            raise ValueError("a running variance needs more than one value for each channel")
        if case["misaligned"] not in (None, "all", *case.tensors):
            raise ValueError(f"this case has no {case['misaligned']}")
        engines.check_algorithm(case, norm_algorithms.ALGORITHMS)
        return case

    def tensors(self, case: Case) -> dict[str, TensorSpec]:
        return geometry.tensors(case)

    def inputs(self, case: Case) -> dict[str, Array]:
        return data.inputs(case)

    def arguments(self, case: Case, arrays: Arrays) -> Arguments:
        keywords = {"epsilon": case["epsilon"]}
        if case.is_gradient:
            parameters, named = [arrays["scale"]], STATISTICS
        else:
            parameters, named = [arrays["scale"], arrays.get("bias")], RUNNING  # type: ignore[list-item]
            keywords |= {"training": not case["inference"], "momentum": case["momentum"]}
        keywords |= {name: arrays[name] for name in named if name in arrays}
        kept = [n for n in arrays if n in DATA or (n in case.outputs and n not in RUNNING)]
        return Arguments({name: arrays[name] for name in kept}, (case.mode, *parameters), keywords)

    def neutral_keywords(self, case: Case) -> dict[str, Any]:
        if case.is_gradient:  # inverse_std has the epsilon in it
            return {"epsilon": case["epsilon"]}
        return {"training": False} | ({} if case["running"] else {"momentum": case["momentum"]})

    def boxes(self, case: Case, output: str) -> Iterator[Box]:
        whole = tuple(slice(0, n) for n in case.tensors[output].shape)
        return geometry.group_boxes(case) if output in DATA else iter([whole])

    def estimate(self, case: Case, inputs: Arrays, box: Box, output: str) -> Estimate:
        return reference.estimate(case, inputs, box, output)

    def sources(self, case: Case, index: Ints, output: str) -> dict[str, Any]:
        return {name: index for name in ("dy", "x") if output in DATA and name in case.tensors}

    def audit_data(self, case: Case) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return ("typical",), ("mixed",)

    def cases(self) -> Iterator[Case]:
        return cases.default(self)

    def large_cases(self) -> Iterator[Case]:
        return cases.large(self)

    def random_case(self, chance: random.Random, dtype: str, direction: str, size: int) -> Case:
        return hunting.random_case(self, chance, dtype, direction, size)

    def varied(self, chance: random.Random, case: Case, is_small: bool) -> Case:
        return hunting.varied(chance, case, is_small)

    def simpler(self, case: Case) -> Iterator[Case]:
        yield from super().simpler(case)
        yield from hunting.simpler(case)


def _check_options(case: Case) -> None:
    is_by_row = case.mode not in BY_CHANNEL
    if not 1 <= case["axes"] <= (len(case.shape) if is_by_row else 1):
        raise ValueError("axes counts the last axes of a layer or rms norm's shape")
    if case.is_gradient and (case["inference"] or case["running"] or case["no_bias"]):
        raise ValueError("a gradient has no inference, running or no_bias")
    if case["running"] and (case.mode != "batch" or case["inference"]):
        raise ValueError("only a batch norm in training updates the running statistics")
    if case["no_bias"] and case.mode != "layer":
        raise ValueError("only the layer norm has a bias to leave out")
    if case["wide_scale"] and not (is_by_row and case.format.dtype.itemsize == 2):
        raise ValueError("wide_scale is for a 16-bit layer or rms norm")
    if case["epsilon"] <= 0:
        raise ValueError("epsilon must be positive")
    is_default = case["momentum"] == case.operation.options["momentum"].default
    if not (is_default or (case["running"] and 0 <= case["momentum"] <= 1)):
        raise ValueError("momentum goes with running, and is from 0 to 1")


OPERATION = Norm()

"""Attention: `attention/plain/DIRECTION/DTYPE/BATCHxHEADSxQUERIESxSIZE[/OPTION...]`."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.cases import engines, options
from conformance.cases.case import Arrays, Case, Option, Role, TensorSpec
from conformance.cases.layouts import HEAD_LAYOUTS
from conformance.cases.numerics import FORMATS, Array, Estimate, Ints
from conformance.cases.operation import Arguments, Compute, Operation
from conformance.cases.shapes import Box, boxes
from conformance.judging.finding import Finding
from conformance.judging.judge import digest
from conformance.operations.attention import (
    cases,
    data,
    geometry,
    hunting,
    observed,
    randomness,
    reference,
    table,
    validity,
)

_LAYOUT = options.one_of(HEAD_LAYOUTS)
_FORM = options.FLAG._replace(changes_inputs=False)
_MASKS = ("causal", "window", "ahead", "bottom_right")
_KEYWORDS = (*_MASKS, "lengths", "key_lengths", "ragged", "dropout")  # options that go as they are


class Attention(Operation):
    name = "attention"
    modes = ("plain",)
    directions = geometry.DIRECTIONS
    auxiliary = ("stats", "bias", "dbias", "kept", "table")
    hunt_share = 1 / 16
    remedy = (
        "In PyTorch, call torch.backends.cuda.enable_cudnn_sdp(False), or set "
        'TORCH_CUDNN_SDPA_DEPRIORITIZED=1. In JAX, pass implementation="xla".'
    )
    options = {  # noqa: RUF012
        **dict.fromkeys(("keys", "key_heads", "value_size"), Option(options.count)),
        "causal": options.FLAG,
        **dict.fromkeys(("window", "ahead"), Option(options.count)),
        "bottom_right": options.FLAG,
        "bias": Option(options.sizes),  # its entries and heads
        "bias_gradient": options.FLAG,
        "ragged": options.FLAG,
        "dropout": Option(options.number, 0.0),
        "in": Option(_LAYOUT, "bhsd"),
        "out": Option(_LAYOUT, "bhsd"),
        "y": Option(_LAYOUT),  # of y and dy, if not as `in` says
        "stats": Option(options.one_of(("bhsd", "bshd", "offset"))),
        "strides": options.STRIDES,
        **dict.fromkeys(("inference", "deterministic", "single_node"), _FORM),
        **dict.fromkeys(("lengths", "key_lengths"), Option(options.sizes, keeps_plans=True)),
        "scale": Option(options.number, keeps_plans=True),
        "data": Option(options.one_of(data.PATTERNS), "typical", keeps_plans=True),
        **engines.OPTIONS,
    }

    def __init__(self) -> None:
        self._last: tuple[Arrays, object, dict[str, Estimate]] = {}, None, {}

    def normalized(self, case: Case) -> Case:
        return validity.normalized(case)

    def reference_share(self, case: Case) -> float:
        return validity.reference_work(case) / validity.MOST_WORK

    def tensors(self, case: Case) -> dict[str, TensorSpec]:
        shapes, float32 = geometry.shapes(case), FORMATS["float32"]

        def spec(name: str, role: Role) -> TensorSpec:
            if name == "stats":
                layout = case["stats"] or ("bshd" if case["ragged"] else "bhsd")
                return TensorSpec(shapes[name], float32, role, layout)
            layout = case["out"] if role == Role.OUT else name in ("y", "dy") and case["y"]
            layout = "bhsd" if name.endswith("bias") else layout or case["in"]
            return TensorSpec(shapes[name], case.format, role, layout)

        read, written = ["q", "k", "v"], ["out"] + ["stats"] * (not case["inference"])
        if case.is_gradient:
            read = ["dy", *read, "y", "stats"]
            written = ["dq", "dk", "dv"] + ["dbias"] * case["bias_gradient"]
        found = {name: spec(name, Role.IN) for name in read + ["bias"] * bool(case["bias"])}
        if case["dropout"]:  # for the reference alone
            found["kept"] = TensorSpec(geometry.scores_shape(case), FORMATS["int8"])
        return found | table.tensors(case) | {name: spec(name, Role.OUT) for name in written}

    def inputs(self, case: Case, compute: Compute | None = None) -> dict[str, Array]:
        arrays = data.inputs(case)
        if case["dropout"]:
            everything = np.ones(geometry.scores_shape(case), np.int8)
            arrays["kept"] = observed.dropout_mask(case, arrays, compute) if compute else everything
        if case.is_gradient:
            exact = reference.forward(case, arrays)
            arrays["y"] = case.format.rounded(exact["out"].value)
            arrays["stats"] = stats = exact["stats"].value.astype(np.float32)
            if compute and (is_blind := np.isinf(stats)).any():
                stats[is_blind] = observed.forward_outputs(case, arrays, compute)["stats"][is_blind]
        return arrays | table.inputs(case)

    def inputs_with(self, case: Case, compute: Compute) -> dict[str, Array]:
        return self.inputs(case, compute)

    def faults_of_choices(self, case: Case, inputs: Arrays) -> Iterator[Finding]:
        return randomness.findings(case, inputs["kept"]) if case["dropout"] else iter(())

    def arguments(self, case: Case, arrays: Arrays) -> Arguments:
        if case["inference"]:
            raise NotImplementedError("a target's attention always gives its statistics")
        keywords = {name: case[name] for name in _KEYWORDS}
        if case["ragged"]:
            keywords["lengths"], keywords["key_lengths"] = geometry.lengths(case)
        keywords |= {"scale": geometry.scale(case), "bias": arrays.get("bias"), "seed": table.SEED}
        keywords |= {"deterministic": case["deterministic"]} if case.is_gradient else {}
        positional = {n: a for n, a in arrays.items() if n not in ("bias", "kept", "table")}
        return Arguments(positional, (), keywords)

    def neutral_keywords(self, case: Case) -> dict[str, Any]:
        neutral = {name: self.options[name].default for name in (*_KEYWORDS, "deterministic")}
        neutral |= {"bias": None, "scale": geometry.scale(case.but(scale=None))}
        return neutral | ({} if case["dropout"] else {"seed": table.SEED})

    def boxes(self, case: Case, output: str) -> Iterator[Box]:
        """Rows past a sequence's length are left out: they need not even be written."""
        shape = case.tensors[output].shape
        if output == "dbias" or not geometry.has_lengths(case):
            yield from boxes(shape, 2**17)
            return
        for sequence in geometry.sequences(case):
            if (rows := sequence.rows(output)).start < rows.stop:
                entry = slice(sequence.entry, sequence.entry + 1)
                yield entry, slice(0, shape[1]), rows, *(slice(0, n) for n in shape[3:])

    def estimate(self, case: Case, inputs: Arrays, box: Box, output: str) -> Estimate:
        """One pass gives all the outputs, and serves each engine in turn."""
        last_inputs, last_key, estimates = self._last
        if inputs is not last_inputs:
            key = case.seed, digest(*inputs.values())
            if key != last_key:
                self._last, estimates = ({}, None, {}), {}  # to free the memory
                compute = reference.backward if case.is_gradient else reference.forward
                estimates = compute(case, inputs)
            self._last = inputs, key, estimates
        value, error, _, free = estimates[output]
        assert error is not None
        return Estimate(value[box], error[box], free=None if free is None else free[box])

    def is_repeatable(self, case: Case) -> bool:
        """Kernels add dq's parts in any order, unless they are asked not to."""
        return super().is_repeatable(case) and (not case.is_gradient or case["deterministic"])

    def sources(self, case: Case, index: Ints, output: str) -> dict[str, Any]:
        return {}

    def audit_data(self, case: Case) -> tuple[tuple[str, ...], tuple[str, ...]]:
        masked = ("masked_blocks",) * bool(case["bias"])
        return ("typical", "winner"), ("very_negative", "very_positive", *masked)

    def cases(self) -> Iterator[Case]:
        return map(self.normalized, cases.default(self))

    def large_cases(self) -> Iterator[Case]:
        return map(self.normalized, cases.large(self))

    def random_case(self, chance: random.Random, dtype: str, direction: str, size: int) -> Case:
        return hunting.random_case(self, chance, direction, size)

    def simpler(self, case: Case) -> Iterator[Case]:
        return hunting.simpler(case)


OPERATION = Attention()

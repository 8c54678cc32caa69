"""What a target chooses for itself: its dropout mask, and the statistic of a query with no key.

Both are read from its forward direction, so a backward direction that disagrees with it fails.
"""

from dataclasses import replace

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import Array
from conformance.cases.operation import Compute
from conformance.operations.attention import geometry, randomness, table


def forward_of(case: Case) -> Case:
    if not case.is_gradient:
        return case
    plain = case.but(engine=None, knobs=0, bias_gradient=False, deterministic=False)
    plain = plain.but(out=case["y"] or case["in"], y=None)
    return replace(plain, direction=geometry.FORWARD, configuration=None)


def forward_outputs(case: Case, inputs: Arrays, compute: Compute) -> Arrays:
    forward = forward_of(case)
    given = {name: inputs[name] for name in ("q", "k", "v", "bias") if name in inputs}
    return compute(forward, given | table.inputs(forward))


def dropout_mask(case: Case, inputs: Arrays, compute: Compute) -> Array:
    """With equal scores and rows of the identity in v, the output is a block of the mask."""
    if not randomness.can_be_judged(case):
        raise NotImplementedError("there are too few scores to tell this dropout from none")
    probe = {name: np.zeros_like(array) for name, array in inputs.items()}
    kept = np.zeros(geometry.scores_shape(case), np.int8)
    sequences, size = geometry.sequences(case), geometry.value_size(case)
    for start in range(0, case["keys"], size):
        for one in sequences:
            probe["v"][one.entry, :, one.keys] = np.eye(one.lengths[1], size, -start)
        out = forward_outputs(case, probe, compute)["out"]
        for one in sequences:
            block = kept[one.number, :, : one.lengths[0], start : start + size]
            block[...] = out[one.entry, :, one.queries, : block.shape[2]] > 0
    return kept

"""What a target chooses for itself: its dropout mask, and the statistic of a query with no key.

Both are read from its forward direction, so a backward direction that disagrees with it fails.
"""

import math
from dataclasses import replace

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import Array
from conformance.cases.operation import Compute
from conformance.judging.finding import Finding, FindingError
from conformance.operations.attention import geometry, table

_DEVIATIONS = 6
_SAMPLE = np.s_[:2, :4, :512, :512]  # the part of a mask whose randomness is tested
_COARSEST_PROBABILITY = 2.0**-8  # kernels may compare one random byte with it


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
    probe = {name: np.zeros_like(array) for name, array in inputs.items()}
    kept = np.zeros(geometry.scores_shape(case), np.int8)
    is_seen = np.zeros(kept.shape, bool)
    sequences, size = geometry.sequences(case), geometry.value_size(case)
    for start in range(0, case["keys"], size):
        for one in sequences:
            probe["v"][one.entry, :, one.keys] = np.eye(one.lengths[1], size, -start)
        out = forward_outputs(case, probe, compute)["out"]
        for one in sequences:
            block = kept[one.number, :, : one.lengths[0], start : start + size]
            block[...] = out[one.entry, :, one.queries, : block.shape[2]] > 0
    for one in sequences:
        is_seen[one.number, :, : one.lengths[0], : one.lengths[1]] = geometry.visible(case, one)
    _check_random(kept[_SAMPLE], is_seen[_SAMPLE], 1 - case["dropout"])
    return kept


def _check_random(kept: Array, is_seen: Array, share: float) -> None:
    """Any mask passes against itself. So it must keep its share, and not repeat along an axis."""
    count, variance = max(1, int(is_seen.sum())), share * (1 - share)
    actual = int(kept[is_seen].sum()) / count
    limit = _COARSEST_PROBABILITY + _limit(count, variance)
    if limit >= min(share, 1 - share):
        raise NotImplementedError("there are too few scores to tell this dropout from none")
    if abs(actual - share) > limit:
        raise FindingError(Finding("wrong", f"dropout keeps {actual:.3f}, and not {share:g}"))
    centred = (kept - np.float32(actual)) * is_seen
    for axis, name in enumerate(("entries", "heads", "queries", "keys")):
        values, seen = np.moveaxis(centred, axis, 0), np.moveaxis(is_seen, axis, 0)
        for lag in (2**power for power in range((len(values) - 1).bit_length())):
            pairs = int((seen[lag:] & seen[:-lag]).sum())
            alike = (values[lag:] * values[:-lag]).sum()
            if pairs and abs(alike / pairs) > _limit(pairs, variance**2):
                raise FindingError(Finding("wrong", f"{name} {lag} apart share their dropout mask"))


def _limit(count: int, variance: float) -> float:
    """Bernstein's bound on the mean of that many independent values within [-1, 1]."""
    return _DEVIATIONS * math.sqrt(variance / count) + _DEVIATIONS**2 / (3 * count)

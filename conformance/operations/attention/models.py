"""The wrong values that cuDNN's attention gives for extreme scores."""

import math

import numpy as np

from conformance.cases.numerics import FORMATS, Array
from conformance.judging.defect import Evidence
from conformance.operations.attention import geometry

_OVERFLOWING = -88.0  # a statistic below which exp(0 - statistic) may be infinite in float32


def _overflows(stats: Array) -> Array:
    """That of a row with no key is -inf, and such a row must give 0."""
    result: Array = (stats < _OVERFLOWING) & np.isfinite(stats)
    return result


def nan_in_empty_sequences(found: Evidence) -> Evidence:
    """A gradient is copied from a part of the workspace that nothing has written."""
    if found.output not in ("dq", "dk", "dv"):
        return found
    is_empty = np.zeros(found.case.tensors[found.output].shape[:3], bool)
    for sequence in geometry.sequences(found.case):
        is_empty[sequence.entry, :, sequence.rows(found.output)] = 0 in sequence.lengths
    return found.instead(is_empty[found.box[:3]][..., None], np.nan)


def nan_in_dq(found: Evidence) -> Evidence:
    """A key past the end scores 0. Its weight overflows, and is multiplied by a key of zeros."""
    if found.output != "dq":
        return found
    return found.instead(_overflows(found.inputs["stats"][found.box[:3]])[..., None], np.nan)


def nan_in_dk_and_dv(found: Evidence) -> Evidence:
    """That fits queries past the end that score 0, and share the one query's statistic."""
    if found.output not in ("dk", "dv"):
        return found
    stats, (entries, key_heads, *_) = found.inputs["stats"], found.inputs["k"].shape
    is_low = _overflows(stats).reshape(entries, key_heads, -1).max(2)
    return found.instead(is_low[found.box[:2]][..., None, None], np.nan)


def overflows_in_base_2(found: Evidence) -> Evidence:
    """The scores are multiplied by log2(e), which takes them past the lowest float32."""
    if found.output != "stats":
        return found
    return found.instead(found.estimate.value < -FORMATS["float32"].largest * math.log(2), -np.inf)


def loses_a_negative_row(found: Evidence) -> Evidence:
    stats = found.case.operation.estimate(found.case, found.inputs, found.box[:3], "stats").value
    if found.output == "stats":
        return found.instead(_overflows(stats), -np.inf)
    return found.instead(_overflows(stats)[..., None], 0)

"""The wrong values that cuDNN's attention gives for extreme scores."""

import math

import numpy as np

from conformance.cases.numerics import FORMATS
from conformance.judging.defect import Evidence
from conformance.operations.attention import reference

_OVERFLOWING = -88.0  # a statistic below which exp(0 - statistic) may be infinite in float32


def nan_in_dq(found: Evidence) -> Evidence:
    """A key past the end scores 0. Its weight overflows, and is multiplied by a key of zeros."""
    if found.output != "dq":
        return found
    return found.instead(found.inputs["stats"][found.box[:3]][..., None] < _OVERFLOWING, np.nan)


def nan_in_dk_and_dv(found: Evidence) -> Evidence:
    """That fits queries past the end that score 0, and share the one query's statistic."""
    if found.output not in ("dk", "dv") or found.case["ragged"]:
        return found
    stats, (entries, key_heads, *_) = found.inputs["stats"], found.inputs["k"].shape
    is_low = stats.reshape(entries, key_heads, -1).min(2) < _OVERFLOWING
    return found.instead(is_low[found.box[:2]][..., None, None], np.nan)


def overflows_in_base_2(found: Evidence) -> Evidence:
    """The scores are multiplied by log2(e), which takes them past the lowest float32."""
    if found.output != "stats":
        return found
    return found.instead(found.estimate.value < -FORMATS["float32"].largest * math.log(2), -np.inf)


def loses_a_negative_row(found: Evidence) -> Evidence:
    stats = reference.forward(found.case, found.inputs)["stats"].value[found.box[:3]]
    if found.output == "stats":
        return found.instead(stats < _OVERFLOWING, -np.inf)
    return found.instead(stats[..., None] < _OVERFLOWING, 0)

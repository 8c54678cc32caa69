"""The patterns of q, k, v and the bias. Each leads the scores to one kind of extreme."""

import math

import numpy as np

from conformance.cases.case import Case
from conformance.cases.numerics import Array
from conformance.operations.attention import geometry

# These write into the bias, so they need one.
MASKING = ("masked_rows", "masked_blocks", "lowest_rows", "lowest_blocks")
PLAIN = (
    *("typical", "flat", "peaked", "winner", "edges", "rising", "very_negative", "very_positive"),
)
PATTERNS = PLAIN + MASKING
EXTREME_SCORE = 120  # beyond 89, its exponential is outside float32
_UNIT_VARIANCE = 0.625  # as a factor of the pattern `typical`
_STEEP = 8
_STRIDE = 7919  # a prime, so that the winners go through all the keys


def inputs(case: Case) -> dict[str, Array]:
    """All but y and the statistics."""
    shapes, pattern = geometry.shapes(case), case["data"]
    names = ["q", "k", "v"] + ["dy"] * case.is_gradient + ["bias"] * bool(case["bias"])
    arrays = {name: case.draw(name, shapes[name]).astype("f") * _UNIT_VARIANCE for name in names}
    q, k = arrays["q"], arrays["k"]
    if pattern in ("flat", "peaked"):
        q *= _STEEP if pattern == "peaked" else 0
    elif pattern in ("winner", "edges"):
        k[...] = np.where(k < 0, -1, 1)
        _aim(case, q, k)
    elif pattern in MASKING:
        _mask(case, arrays)
    elif pattern != "typical":
        ramp = np.arange(k.shape[2]) % case["keys"] / case["keys"]
        share = {"rising": ramp, "very_negative": -1, "very_positive": 1}[pattern]
        q[..., 0] = _STEEP
        k[..., 0] = share * EXTREME_SCORE / _STEEP * math.sqrt(q.shape[3])
    return {name: array.astype(case.format.dtype) for name, array in arrays.items()}


def _aim(case: Case, q: Array, k: Array) -> None:
    """Make each query a multiple of one key, which then takes all of its weight if it is seen.

    `winner` takes the visible keys in turn. `edges` takes those on both sides of each mask's edge.
    """
    heads = np.arange(q.shape[1])[:, None]
    for sequence in geometry.sequences(case):
        first, stop = geometry.visible_ends(case, sequence)
        turns = heads * len(first) + np.arange(len(first))
        if case["data"] == "winner":
            chosen = first + turns * _STRIDE % np.maximum(stop - first, 1)
        else:
            chosen = np.choose((turns + heads) % 4, [stop - 1, stop, first, first - 1])
        keys = (sequence.keys.start + chosen).clip(0, k.shape[2] - 1)
        key_heads = heads // (q.shape[1] // k.shape[1])
        q[sequence.entry, :, sequence.queries] = _STEEP * k[sequence.entry, key_heads, keys]


def _mask(case: Case, arrays: dict[str, Array]) -> None:
    """Hide every third row whole, or from each row 0 to 4 leading blocks of 64 keys."""
    kind, _, part = case["data"].partition("_")
    rows, keys = np.ogrid[: case.shape[2], : case["keys"]]
    leading = np.minimum(rows % 5 * 64, case["keys"] - 1)
    is_hidden = keys < (np.where(rows % 3 == 1, case["keys"], 0) if part == "rows" else leading)
    arrays["bias"][..., is_hidden] = -math.inf if kind == "masked" else -case.format.largest
    if kind == "lowest" and case.is_gradient:
        # Float32 statistics cannot hold such a row's sum. As with padding, no loss comes from it.
        for sequence in geometry.sequences(case):
            queries, count = sequence.lengths
            is_seen = geometry.visible(case, sequence) & ~is_hidden[:queries, :count]
            arrays["dy"][sequence.entry, :, sequence.queries][:, ~is_seen.any(1)] = 0

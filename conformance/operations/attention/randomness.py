"""Any dropout mask passes against itself. So it must keep its share, and must not repeat."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from conformance.cases.case import Case
from conformance.cases.numerics import Array
from conformance.judging.finding import Finding
from conformance.operations.attention import geometry

REPEATS = "its dropout repeats in a known way"
NEVER = 1e-9  # as a probability
_DEVIATIONS = 6
_COARSEST_PROBABILITY = 2.0**-8  # kernels may compare one random byte with it
_SAMPLE = 2**21  # scores, from the first entries and heads
_AXES = ("entries", "heads", "queries", "keys")
# How cuDNN's masks repeat: along which axis, and for each place there the one that it copies.
_COPIES: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "in each 8 queries, the even ones have one mask and the odd ones another": (
        2,
        lambda row: row - row % 8 + row % 2,
    ),
    "in each 128 keys, three groups of 16 have the mask of the group before": (
        3,
        lambda key: key - 16 * np.isin(key % 128 // 16, (2, 4, 6)),
    ),
}


def can_be_judged(case: Case) -> bool:
    return _share_limit(case, _seen(case)) < float(min(case["dropout"], 1 - case["dropout"]))


def chance_of_equal(case: Case, count: int) -> float:
    """That so many pairs of independent draws are all alike."""
    return float(case["dropout"] ** 2 + (1 - case["dropout"]) ** 2) ** count


def findings(case: Case, mask: Array) -> Iterator[Finding]:
    """Known copies are named and set aside, so that they cannot hide another fault."""
    is_seen = _seen(case)
    kept = mask[: is_seen.shape[0], : is_seen.shape[1]]
    for text, (axis, source_of) in _COPIES.items():
        places = np.arange(kept.shape[axis])
        sources = source_of(places)
        is_copy = (sources != places).reshape(-1, *[1] * (3 - axis))
        is_pair = is_seen & is_seen.take(sources, axis) & is_copy
        is_alike = np.array_equal(kept[is_pair], kept.take(sources, axis)[is_pair])
        if is_alike and chance_of_equal(case, int(is_pair.sum())) < NEVER:
            is_seen = is_seen & ~is_copy
            yield Finding("wrong", f"{REPEATS}: {text}")
    if fault := _fault(case, kept, is_seen):
        yield Finding("wrong", fault)


def _seen(case: Case) -> Array:
    """The scores that count, within the sample."""
    entries, heads, queries, keys = geometry.scores_shape(case)
    planes = max(4, _SAMPLE // (queries * keys))
    heads = min(heads, max(2, planes // entries))
    is_seen = np.zeros((min(entries, planes // heads), heads, queries, keys), bool)
    for one in geometry.sequences(case)[: len(is_seen)]:
        is_seen[one.number, :, : one.lengths[0], : one.lengths[1]] = geometry.visible(case, one)
    return is_seen


def _fault(case: Case, kept: Array, is_seen: Array) -> str | None:
    share = 1 - case["dropout"]
    actual = int(kept[is_seen].sum()) / max(1, int(is_seen.sum()))
    if abs(actual - share) > _share_limit(case, is_seen):
        return f"dropout keeps {actual:.3f}, and not {share:g}"
    centred, variance = (kept - np.float32(actual)) * is_seen, share * (1 - share)
    for axis, name in enumerate(_AXES):
        values, seen = np.moveaxis(centred, axis, 0), np.moveaxis(is_seen, axis, 0)
        for lag in (2**power for power in range((len(values) - 1).bit_length())):
            pairs = int((seen[lag:] & seen[:-lag]).sum())
            alike = (values[lag:] * values[:-lag]).sum()
            if pairs and abs(alike / pairs) > _limit(pairs, variance**2):
                return f"{name} {lag} apart share their dropout mask"
    return None


def _share_limit(case: Case, is_seen: Array) -> float:
    variance = case["dropout"] * (1 - case["dropout"])
    return _COARSEST_PROBABILITY + _limit(max(1, int(is_seen.sum())), variance)


def _limit(count: int, variance: float) -> float:
    """Bernstein's bound on the mean of that many independent values within [-1, 1]."""
    return _DEVIATIONS * math.sqrt(variance / count) + _DEVIATIONS**2 / (3 * count)

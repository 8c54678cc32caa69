"""Which attention ids make sense, and the one spelling of each."""

import math

from conformance.cases.case import Case
from conformance.cases.engines import LEGACY, engine_of
from conformance.operations.attention import data, geometry

DTYPES = ("float16", "bfloat16")
MOST_WORK = 2**37  # see `reference_work`; for a gradient, a minute or two on one core
LARGEST_SCALE = 4  # the scores' own rounding grows with it, until any output would pass


def normalized(case: Case) -> Case:
    if len(case.shape) != 4:
        raise ValueError("the shape is that of q: batch, heads, queries and size")
    if case.dtype not in DTYPES:
        raise ValueError(f"the dtype must be {' or '.join(DTYPES)}")
    if 0 in [case[name] for name in ("keys", "key_heads", "value_size", "window")]:
        raise ValueError("keys, key_heads, value_size and window must be at least 1")
    if case["causal"] and case["ahead"]:
        raise ValueError("causal means ahead=0")
    _, heads, queries, size = case.shape
    defaults = {"key_heads": heads, "value_size": size, "ahead": 0, "y": case["in"]}
    case = case.but(keys=case["keys"] or queries, causal=case["causal"] or case["ahead"] == 0)
    case = case.but(None, **{name: None for name in defaults if case[name] == defaults[name]})
    if reason := _against_sizes(case) or _against_options(case):
        raise ValueError(reason)
    return case


def reference_work(case: Case) -> int:
    scores = math.prod(geometry.scores_shape(case))
    return scores * (256 + case.shape[3] + geometry.value_size(case))


def _against_sizes(case: Case) -> str | None:
    batch, heads, queries, _ = case.shape
    if heads % geometry.key_heads(case):
        return "key_heads must divide the heads"
    if (work := reference_work(case)) > MOST_WORK:
        return f"its reference costs 2^{math.log2(work):.1f}, and the limit is 2^37"
    for given, longest in zip(geometry.lengths(case), (queries, case["keys"]), strict=True):
        if len(given) != batch or not 0 < max(given) <= longest:
            return "lengths must have one value for each entry, not all 0, that fits the shape"
    if case["bias"] and case["bias"] not in [(n, h) for n in (1, batch) for h in (1, heads)]:
        return "bias is ENTRIESxHEADS, each either 1 or as in the shape"
    if not 0 <= case["dropout"] < 1:
        return "dropout must be from 0 to under 1"
    if case["scale"] is not None and not 0 < case["scale"] <= LARGEST_SCALE:
        return f"scale must be positive, and at most {LARGEST_SCALE}"
    return None


def _against_options(case: Case) -> str | None:
    own = ("inference",) if case.is_gradient else ("bias_gradient", "deterministic", "y")
    if misplaced := [name for name in own if case[name]]:
        return f"{misplaced[0]} is not for the {case.direction} direction"
    if (case["bias_gradient"] or case["data"] in data.MASKING) and not case["bias"]:
        return "this needs a bias, such as bias=1x1"
    if case["bottom_right"] and not geometry.is_banded(case):
        return "bottom_right needs causal, window or ahead"
    if case["ragged"] and not {case["in"], case["out"], case["y"]} <= {"bshd", "packed", None}:
        return "a ragged batch needs in and out to be bshd or packed"
    if case["stats"] and (case["ragged"] or case["inference"]):
        return "stats is not for ragged or inference"
    return "attention has no legacy call" if engine_of(case).startswith(LEGACY) else None

"""Which cases have what a defect needs in order to show, and the like ones that lack it."""

from conformance.cases.case import Case
from conformance.cases.engines import knobs_of
from conformance.operations.attention import geometry

_TILE = 128  # keys
_WIDE_HEADS = ((256, 128), (256, 256), (128, 256))  # the sizes of q and v
_SPLITTING_KERNEL, _UNSPLIT_KEYS = 35, 256
_OFF_16_BYTES = {"offset", "gapped"}


def ends_within_a_tile(case: Case) -> bool:
    return case.is_gradient and case["keys"] % _TILE != 0 and not geometry.has_lengths(case)


def has_one_query_on_whole_tiles(case: Case) -> bool:
    is_masked = geometry.is_banded(case) or geometry.has_lengths(case)
    is_whole = case["keys"] % (_TILE // 2) == 0
    return case.is_gradient and case.shape[2] == 1 and is_whole and not is_masked


def splits_the_keys(case: Case) -> bool:
    is_decoding = not case.is_gradient and case.shape[2] == 1 and case["keys"] > _UNSPLIT_KEYS
    return is_decoding and knobs_of(case).get("KERNEL_CFG") == _SPLITTING_KERNEL


def has_dropout_on_one_query(case: Case) -> bool:
    return bool(case["dropout"]) and case.shape[2] == 1 and case["keys"] > _UNSPLIT_KEYS


def has_empty_sequence(case: Case) -> bool:
    return outputs_of_empty_sequences(case) > 0


def outputs_of_empty_sequences(case: Case) -> int:
    """The most that one output has."""
    rows = sum(sum(one.lengths) for one in geometry.sequences(case) if 0 in one.lengths)
    return rows * case.shape[1] * max(case.shape[3], geometry.value_size(case))


def has_ragged_wide_heads(case: Case) -> bool:
    is_wide = (case.shape[3], geometry.value_size(case)) in _WIDE_HEADS
    return case.is_gradient and case["ragged"] and is_wide


def has_ragged_groups_of_one_query(case: Case) -> bool:
    return (
        not case.is_gradient and case["ragged"] and case.shape[2] == 1 and bool(case["key_heads"])
    )


def is_misaligned(case: Case) -> bool:
    return not _OFF_16_BYTES.isdisjoint(case[side] for side in ("in", "out", "y"))


def with_no_empty_sequence(case: Case) -> Case:
    queries, keys = (tuple(max(1, n) for n in counts) for counts in geometry.lengths(case))
    return case.but(lengths=queries, key_lengths=keys)


def padded(case: Case) -> Case:
    return case.but(ragged=False)

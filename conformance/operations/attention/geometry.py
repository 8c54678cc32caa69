"""An attention case's tensors, its sequences, and the keys that each query sees."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from conformance.cases.case import Case
from conformance.cases.numerics import Array, Ints

FORWARD, BACKWARD = DIRECTIONS = ("forward", "backward")
# The tensors that have a row for each query, and for each key.
OF_QUERIES, OF_KEYS = ("q", "dq", "out", "y", "dy", "stats"), ("k", "v", "dk", "dv")


class Sequence(NamedTuple):
    """One entry of the batch. In a ragged batch they lie one behind another, in entry 0."""

    number: int
    entry: int
    queries: slice
    keys: slice

    @property
    def lengths(self) -> tuple[int, int]:
        return self.queries.stop - self.queries.start, self.keys.stop - self.keys.start

    def rows(self, name: str) -> slice:
        return self.queries if name in OF_QUERIES else self.keys


def lengths(case: Case) -> tuple[Ints, Ints]:
    batch, _, queries, _ = case.shape
    return case["lengths"] or (queries,) * batch, case["key_lengths"] or (case["keys"],) * batch


def has_lengths(case: Case) -> bool:
    return bool(case["lengths"] or case["key_lengths"] or case["ragged"])


def sequences(case: Case) -> list[Sequence]:
    def rows(counts: Ints) -> list[slice]:
        ends = itertools.accumulate(counts) if case["ragged"] else counts
        return [slice(end - count, end) for count, end in zip(counts, ends, strict=True)]

    pairs = enumerate(zip(*map(rows, lengths(case)), strict=True))
    return [Sequence(number, 0 if case["ragged"] else number, *pair) for number, pair in pairs]


def key_heads(case: Case) -> int:
    return int(case["key_heads"] or case.shape[1])


def value_size(case: Case) -> int:
    return int(case["value_size"] or case.shape[3])


def scale(case: Case) -> float:
    return case.as_received(case["scale"] or 1 / math.sqrt(case.shape[3]))


def scores_shape(case: Case) -> Ints:
    return (*case.shape[:3], case["keys"])


def padded_shapes(case: Case) -> dict[str, Ints]:
    """The shapes with room for the longest sequence in each entry."""
    batch, heads, queries, size = case.shape
    keyed = batch, key_heads(case), case["keys"]
    shapes = dict.fromkeys(("q", "dq"), case.shape) | {"stats": (batch, heads, queries)}
    shapes |= dict.fromkeys(("k", "dk"), (*keyed, size))
    shapes |= dict.fromkeys(("v", "dv"), (*keyed, value_size(case)))
    return shapes | dict.fromkeys(("out", "y", "dy"), (batch, heads, queries, value_size(case)))


def shapes(case: Case) -> dict[str, Ints]:
    found = padded_shapes(case)
    if case["ragged"]:
        queries, keys = map(sum, lengths(case))
        found = {
            name: (1, heads, queries if name in OF_QUERIES else keys, *rest)
            for name, (_, heads, _, *rest) in found.items()
        }
    if case["bias"]:
        found |= dict.fromkeys(("bias", "dbias"), (*case["bias"], *scores_shape(case)[2:]))
    return found


def ahead(case: Case) -> int | None:
    """How many keys past its own a query sees, if that is limited."""
    return 0 if case["causal"] else case["ahead"]


def is_banded(case: Case) -> bool:
    """Whether a query's place limits the keys that it sees."""
    return bool(case["window"]) or ahead(case) is not None


def visible_ends(case: Case, sequence: Sequence) -> tuple[Array, Array]:
    """For each query of a sequence, its first key and the one after its last."""
    queries, keys = sequence.lengths
    own = np.arange(queries) + (keys - queries if case["bottom_right"] else 0)
    first = own + 1 - case["window"] if case["window"] else np.zeros_like(own)
    limit = ahead(case)
    stop = np.full_like(own, keys) if limit is None else own + 1 + limit
    return first.clip(0, keys), stop.clip(0, keys)


def visible(case: Case, sequence: Sequence, rows: slice = slice(None)) -> Array:
    first, stop = (end[rows, None] for end in visible_ends(case, sequence))
    keys = np.arange(sequence.lengths[1])
    result: Array = (first <= keys) & (keys < stop)
    return result

"""Attention's inputs in a reproducer. The scores keep their extreme, and the statistics fit."""

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import Array
from conformance.operations.attention import data, geometry, randomness, reference
from conformance.reproduce.fills import Fill, drawn, listed, sample, shortened

_LED_BY_A_COLUMN = ("rising", "very_negative", "very_positive")
_MOST_STATISTICS = 2048


def fills(case: Case, inputs: Arrays, length: int) -> dict[str, Fill]:
    whole = ["table", "kept", *("bias", "dy") * (case["data"] in data.MASKING)]
    found = {
        name: listed(name, array) if name in whole else shortened(name, array, length)
        for name, array in inputs.items()
    }
    for name in "qk" if case["data"] in _LED_BY_A_COLUMN else "":
        if inputs[name].size > length:
            found[name] = _with_first_column(name, inputs[name], length)
    if case.is_gradient:  # y may be any tensor, as the reference takes it as it is given
        arrays = {name: fill.array for name, fill in found.items()}
        found["stats"] = listed("stats", _statistics(case, arrays, inputs["stats"]))
    return found


def unlike_rows(case: Case) -> tuple[str, int, int, int] | None:
    """Where all weights are equal, only dropout tells the first query from the third.

    Returns the output, the two elements at which those rows start, and their length.
    """
    is_flat = case["data"] == "flat" and not (case["bias"] or case.is_gradient)
    is_whole = not (geometry.is_banded(case) or geometry.has_lengths(case)) and case.shape[2] > 2
    is_telling = randomness.chance_of_equal(case, case["keys"]) < randomness.NEVER
    size = geometry.value_size(case)
    return ("out", 0, 2 * size, size) if is_flat and is_whole and is_telling else None


def _with_first_column(name: str, array: Array, length: int) -> Fill:
    size = array.shape[-1]
    first = listed(f"{name}_first", array[..., 0], f"i / {size}")
    rest = drawn(name, sample(array[..., 1:], length), array.shape)
    rest.array[..., 0] = first.array
    formula = f"i % {size} ? {rest.formula} : {first.formula}"
    return Fill(rest.array, formula, {**first.tables, **rest.tables})


def _statistics(case: Case, arrays: Arrays, given: Array) -> Array:
    """Where there are many, all heads share the largest, so that no weight is over 1."""
    exact = reference.forward(case, arrays)["stats"].value.astype(np.float32)
    stats = np.where(np.isinf(exact), given, exact)  # a query with no key has the target's own
    if stats.size > _MOST_STATISTICS and not geometry.has_lengths(case):
        stats[...] = stats.max((0, 1))
    return stats

"""The integers that cuDNN reads from GPU memory: one tensor, with a row for each argument."""

import numpy as np

from conformance.cases.case import Case, TensorSpec
from conformance.cases.layouts import view_of
from conformance.cases.numerics import Array, Format
from conformance.operations.attention import geometry

SEED, OFFSET = 20_011, 1_000  # of the dropout's generator
ROWS = ("lengths", "key_lengths", "seed", "offset", *geometry.OF_QUERIES, *geometry.OF_KEYS)
_INT32 = Format("int32", np.dtype(np.int32), 31, 0, 30, 0xA5A5_A5A5)


def tensors(case: Case) -> dict[str, TensorSpec]:
    width = (case.shape[0] + 4) // 4 * 4  # so that each row is aligned
    is_needed = geometry.has_lengths(case) or case["dropout"]
    return {"table": TensorSpec((len(ROWS), width), _INT32)} if is_needed else {}


def inputs(case: Case) -> dict[str, Array]:
    """A ragged tensor's row has the element at which each sequence starts, and then the end."""
    if "table" not in case.tensors:
        return {}
    queries, keys = geometry.lengths(case)
    rows = {"lengths": queries, "key_lengths": keys, "seed": (SEED,), "offset": (OFFSET,)}
    for name in case.tensors.keys() & set(ROWS) if case["ragged"] else ():
        step = view_of(case.tensors[name].layout, case.tensors[name].shape).strides[2]
        rows[name] = (0, *np.cumsum(queries if name in geometry.OF_QUERIES else keys) * step)
    table = np.zeros(case.tensors["table"].shape, np.int32)
    for name, row in rows.items():
        table[ROWS.index(name), : len(row)] = row
    return {"table": table}

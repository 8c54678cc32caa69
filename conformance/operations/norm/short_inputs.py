"""The inputs of a norm's gradient in a reproducer, where the statistics must be those of x."""

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.operations.norm import data, geometry
from conformance.reproduce.fills import Fill, drawn, listed, sample

_GROUPS = 61  # a prime; if there are many groups, they repeat after so many


def fills(case: Case, inputs: Arrays, length: int) -> dict[str, Fill]:
    if not case.is_gradient or inputs["x"].size <= length:
        return {}
    repeats = case.mode != "batch" and inputs["inverse_std"].size > length
    period = _GROUPS * geometry.group_size(case) if repeats else None
    found = {n: drawn(n, sample(inputs[n], length), case.shape, period) for n in ("dy", "x")}
    for name, exact in data.statistics(case, found["x"].array).items():
        if name in inputs:
            values = case.tensors[name].format.rounded(exact).ravel()
            fill = (
                listed(name, values[:_GROUPS], f"i % {_GROUPS}")
                if repeats
                else listed(name, values)
            )
            found[name] = fill._replace(array=np.resize(fill.array, inputs[name].shape))
    return found

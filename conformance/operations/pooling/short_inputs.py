"""The inputs of max pooling's gradient in a reproducer, where y must be the maximum of x."""

import math

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.operations.pooling import reference
from conformance.reproduce.fills import Fill, drawn, listed, sample, shortened


def fills(case: Case, inputs: Arrays, length: int) -> dict[str, Fill]:
    if not (case.is_gradient and case.mode.startswith("max")):
        return {}
    x, y = inputs["x"], inputs["y"]
    if y.size > 2 * length:
        return _with_one_maximum(case, inputs, length)
    fill = shortened("x", x, length)
    region = reference.Region(case, tuple(slice(0, n) for n in y.shape))
    pooled = region.value(fill.array[region.inputs].astype(np.float64))
    return {"x": fill, "y": listed("y", case.format.rounded(pooled))}


def _with_one_maximum(case: Case, inputs: Arrays, length: int) -> dict[str, Fill]:
    """Put the largest value on a grid that meets every window. Then y is that value throughout."""
    values = sample(inputs["x"], length).astype(np.float64)
    values = np.sort(np.where(np.isnan(values), 0, values + 0.0)).astype(case.format.dtype)
    fill, tests, grid = drawn("x", values, case.shape), [], []
    for axis, size in enumerate(case["window"], 2):
        last, place = case.shape[axis] - 1, f"i / {math.prod(case.shape[axis + 1 :])}"
        tests.append(f"({place} % {last + 1} % {size} == 0 || {place} % {last + 1} == {last})")
        grid.append([*range(0, last, size), last])
    fill.array[:, :, *np.ix_(*grid)] = values[-1]
    formula = f"{' && '.join(tests)} ? x_values[{len(values) - 1}] : {fill.formula}"
    y = np.full_like(inputs["y"], values[-1])
    return {"x": fill._replace(formula=formula), "y": listed("y", y)}

"""A normalization's exact outputs, with their bounds. docs/normalization.md derives those."""

import math
from functools import cached_property

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import Array, Estimate, roundings
from conformance.cases.shapes import Box
from conformance.operations.norm import geometry, moments
from conformance.operations.norm.moments import Bounded


def estimate(case: Case, inputs: Arrays, box: Box, output: str) -> Estimate:
    """Each box of y or dx holds whole groups. Any other output is gathered from all of those."""
    if output in geometry.DATA:
        value, error = getattr(_Groups(case, inputs, box), output)()
        return Estimate(value, error + case.format.working.tiny)
    shape = geometry.full_shape(case, output)
    totals = np.zeros((2, *shape), case.format.exact)
    for groups in geometry.group_boxes(case):
        share = getattr(_Groups(case, inputs, groups), output)()
        totals[(slice(None), *geometry.part_of(groups, shape))] += share
    value, error = totals.reshape(2, *case.tensors[output].shape)
    # One value has no spread, whatever it is. Its NaN still shows in the mean and in y.
    is_lone = output == "inverse_std" and case.mode != "rms" and geometry.group_size(case) == 1
    free = np.isnan(value[box]) if is_lone else None
    return Estimate(value[box], error[box] + case.format.working.tiny, free=free)


class _Groups:
    """Some whole groups of a case. Each output has a method of its name."""

    def __init__(self, case: Case, inputs: Arrays, box: Box) -> None:
        self._case, self._inputs, self._box = case, inputs, box
        self._axes, self._n = geometry.group_axes(case), geometry.group_size(case)
        self._u, self._is_noisy = case.format.working.unit, case["data"] == "typical"

    def _read(self, name: str) -> Array:
        shape = geometry.full_shape(self._case, name)
        part = self._inputs[name].reshape(shape)[geometry.part_of(self._box, shape)]
        return part.astype(self._case.format.exact)

    @cached_property
    def _x(self) -> Array:
        return self._read("x")

    @cached_property
    def _moments(self) -> tuple[Bounded, Bounded]:
        if geometry.uses_running_statistics(self._case):
            mean, variance = (Bounded.exact(self._read(name)) for name in geometry.RUNNING)
            return mean, variance
        measure = moments.about_zero if self._case.mode == "rms" else moments.about_the_mean
        return measure(self._x, self._axes, self._case.format, self._is_noisy)

    def mean(self) -> Bounded:
        return self._moments[0]

    def inverse_std(self) -> Bounded:
        return moments.inverse_std(self._moments[1], self._case["epsilon"], self._case.format)

    def running_mean(self) -> Bounded:
        return self._moved(self._read("running_mean"), self.mean(), 1)

    def running_var(self) -> Bounded:
        unbiasing = self._case.format.exact(self._n) / (self._n - 1)
        return self._moved(self._read("running_var"), self._moments[1], unbiasing)

    def _moved(self, old: Array, new: Bounded, factor: float) -> Bounded:
        share = self._case.format.exact(self._case["momentum"])
        added = share * factor * new.value
        error = share * factor * new.error + 6 * self._u * (abs(old) + abs(added))
        return Bounded((1 - share) * old + added, error)

    @cached_property
    def _normalized(self) -> Bounded:
        """A kernel may scale x and the mean apart, and subtract afterwards."""
        (mean, mean_error), (factor, factor_error) = self.mean(), self.inverse_std()
        centred = self._x - mean
        error = abs(centred) * (factor_error + 4 * self._u * factor)
        error += (mean_error + 6 * self._u * abs(mean)) * (factor + factor_error)
        return Bounded(centred * factor, error)

    def y(self) -> Bounded:
        scale, (normalized, error) = self._read("scale"), self._normalized
        bias = self._read("bias") if "bias" in self._inputs else 0
        value = normalized * scale + bias
        return Bounded(value, error * abs(scale) + 2 * self._u * (abs(bias) + abs(value)))

    def dbias(self) -> Bounded:
        return self._sum_for_parameters(Bounded.exact(self._read("dy")))

    def dscale(self) -> Bounded:
        dy, (normalized, error) = self._read("dy"), self._normalized
        return self._sum_for_parameters(Bounded(dy * normalized, abs(dy) * error))

    def _sum_for_parameters(self, terms: Bounded) -> Bounded:
        axes = geometry.shared_axes(self._case)
        count = math.prod(self._case.shape[axis] for axis in axes)
        count = moments.roundings_of_sum(count, self._is_noisy)
        errors = terms.error + roundings(count + 2, self._case.format) * abs(terms.value)
        return Bounded(terms.value.sum(axes, keepdims=True), errors.sum(axes, keepdims=True))

    def _average(self, terms: Array, errors: Array | float) -> Bounded:
        count = moments.roundings_of_sum(self._n, self._is_noisy)
        errors = errors + roundings(count + 4, self._case.format) * abs(terms)
        return Bounded(*(part.mean(self._axes, keepdims=True) for part in (terms, errors)))

    def dx(self) -> Bounded:
        """inverse_std * (g - mean(g) - normalized * mean(g * normalized)), with g = dy * scale."""
        g, (normalized, normalized_error) = self._read("dy") * self._read("scale"), self._normalized
        level = Bounded.exact(g * 0) if self._case.mode == "rms" else self._average(g, 0)
        slope = self._average(g * normalized, abs(g) * normalized_error)
        along = normalized * slope.value
        rest = g - level.value - along
        error = level.error + 6 * self._u * (abs(g) + abs(level.value) + abs(along))
        error += abs(normalized) * slope.error + normalized_error * (abs(slope.value) + slope.error)
        factor, factor_error = self.inverse_std()
        return Bounded(factor * rest, (factor + factor_error) * error + factor_error * abs(rest))

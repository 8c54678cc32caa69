"""The values that pooling's numerical defects give. Each model changes only its own."""

import itertools
import math

import numpy as np

from conformance.cases.blended import OUT
from conformance.cases.numerics import Estimate, Ints
from conformance.judging.defect import (
    Evidence,
)
from conformance.operations.pooling import causes


def lowest_for_minus_infinity(found: Evidence) -> Evidence:
    return found.instead(found.estimate.value == -np.inf, -found.case.format.largest)


def gradient_lost(found: Evidence) -> Evidence:
    lowest = -found.case.format.working.largest
    return found.instead(found.exact("x") <= lowest, 0.0)


def sum_overflows(found: Evidence) -> Evidence:
    """The terms of either sign may add up to their infinity, and both infinities to NaN."""
    x, format = found.inputs["x"], found.case.format
    limit = format.working.largest / math.prod(found.case["window"])
    up, down = (
        found.redone(x=np.fmax(sign * x.astype(format.exact), 0)).value > limit for sign in (1, -1)
    )
    actual = found.actual.astype(found.estimate.value.dtype) * np.sign(found.case["alpha"])
    possible = np.where(np.isnan(actual), up & down, np.where(actual > 0, up, down))
    return found.instead(possible & ~np.isfinite(actual), actual)


def windows_dropped(found: Evidence) -> Evidence:
    """An input gets only some of the gradients that are its due."""
    # The sum of a subset lies between that of the negative terms and that of the positive ones.
    half = found.redone(dy=abs(found.inputs["dy"])).value / 2
    middle = found.estimate._replace(value=found.estimate.value / 2)
    return found._replace(estimate=middle).wider(half)


def column_misread(found: Evidence) -> Evidence:
    """From the 2^31st thread on, a window's last column may be read from another place.

    The one window in which the count of threads wraps around may get any value.
    """
    case, (threads, group) = found.case, causes.threads(found.case)
    plane = case.tensors[OUT].shape[2:]
    nth = np.ravel_multi_index(tuple(np.mgrid[found.box[2:]]), plane)
    source, value = found.inputs["dy" if case.is_gradient else "x"], found.estimate.value
    largest, (*others, width) = float(np.nanmax(abs(source[found.box[:2]]))), case["window"]
    if case.mode.startswith("max"):
        narrower = case.but(window=(*others, width - 1))
        low, high = (
            narrower.operation.estimate(narrower, found.inputs, found.box, OUT).value,
            largest,
        )
        centre, reach = (low + high) / 2, (high - low) / 2
    else:
        columns = width - case["padding"][-1] * (case.mode == "average_exclude_padding")
        centre, reach = value, np.full_like(value, 2 * largest / columns)
    is_late = (nth + 1) * group > 2**31
    flawed = found.instead(is_late, centre).wider(is_late * reach)
    is_cut = (nth == threads % 2**32 // group) & (threads > 2**32)
    return flawed._replace(estimate=flawed.estimate._replace(free=is_cut))


def short_accumulator(found: Evidence) -> Evidence:
    """Each contribution, and the old output, is rounded to 16 bits and added in 16 bits."""
    case, dy = found.case, found.inputs["dy"]
    size, terms = found.redone(dy=abs(dy)).value, found.redone(dy=np.ones_like(dy)).value
    if case["beta"] and case["alpha"]:
        size = size + abs(found.old.astype(size.dtype) * case["beta"] / case["alpha"])
    underflow = case.format.tiny / abs(case["alpha"] or 1)
    return found.wider((terms + 1) * (case.format.unit * size + underflow))


def ties_in_another_order(found: Evidence) -> Evidence:
    """The same pooling with its spatial axes in whichever other order fits best."""
    case = found.case
    orders = list(itertools.permutations(range(2, len(case.shape))))
    target = found.actual.astype(float) - case["beta"] * np.nan_to_num(found.old.astype(float))
    estimates = [_with_axes(found, (0, 1, *order)) for order in orders]
    best = min(estimates, key=lambda e: float(np.nansum(abs(case["alpha"] * e.value - target))))
    return found._replace(estimate=best)


def _with_axes(found: Evidence, order: Ints) -> Estimate:
    case, back = found.case, np.argsort(order)
    names = ("window", "stride", "padding")
    geometry = {name: tuple(case[name][axis - 2] for axis in order[2:]) for name in names}
    turned = case.but(tuple(case.shape[axis] for axis in order), **geometry)
    inputs = {name: array.transpose(order) for name, array in found.inputs.items()}
    box, old = tuple(found.box[axis] for axis in order), found.old.transpose(order)
    estimate = turned.operation.estimate(turned, inputs, box, OUT)
    if case.format.dtype.itemsize == 2:
        estimate = short_accumulator(
            Evidence(turned, inputs, box, estimate, old, old, "", OUT)
        ).estimate
    return Estimate(estimate.value.transpose(back), estimate.absolute(case.format).transpose(back))


def flushes_subnormals(found: Evidence) -> Evidence:
    """A float32 atomic add takes subnormal terms and sums for 0."""
    terms = found.redone(dy=np.ones_like(found.inputs["dy"])).value
    smallest_normal = 2.0**found.case.format.least_exponent
    return found.wider(2 * terms * smallest_normal / abs(found.case["alpha"] or 1))


def other_nan_option(found: Evidence) -> Evidence:
    other = found.case.but(nan="ignore" if found.case["nan"] == "propagate" else "propagate")
    return found._replace(estimate=found._replace(case=other).redone()._replace(free=None))

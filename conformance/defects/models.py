"""What each numerical defect makes of a result. A model changes only the elements it affects."""

import itertools
import math

import numpy as np

from conformance.defects import causes
from conformance.defects.signature import Evidence
from conformance.numerics import Array, Estimate, Ints
from conformance.operations.softmax import axes

APPROXIMATE_TANH = 2.0**-16  # relative, as measured; PTX promises only 2^-11
FAST_LOG = 2.0**-21  # absolute, as CUDA documents for __logf near 1


def _instead(found: Evidence, where: Array, value: Array | float) -> Estimate:
    return found.estimate._replace(value=np.where(where, value, found.estimate.value))


def _wider(found: Evidence, more: Array) -> Estimate:
    error = found.estimate.error
    return found.estimate._replace(error=np.fmax(more, 0) + (0 if error is None else error))


def _argument(found: Evidence) -> Array:
    """What the sigmoid or the exponential is taken of."""
    coef = found.case["coef"] if found.case.mode == "swish" else (1,)
    return found.exact("x") * found.case.held(coef[0])


def _dy(found: Evidence) -> Array:
    return found.exact("dy") if found.case.backward else np.ones(1)


def early_zero(found: Evidence) -> Estimate:
    """1 / (1 + exp(-x)) is 0 once exp overflows; the graph API's division gives up at 2^126."""
    is_fast = found.target == "cudnn-graph" and found.case.mode == "swish"
    limit = math.log(found.case.number.working.largest / (4 if is_fast else 1))
    return _instead(found, _argument(found) < 1e-5 - limit, 0.0)


def nan_at_infinity(found: Evidence) -> Estimate:
    return _instead(found, abs(_argument(found)) > found.case.number.working.largest, np.nan)


def elu_cancels(found: Evidence) -> Estimate:
    """exp(x) - 1 keeps the absolute error of an exp near 1, which is 2 ULP."""
    error = 4 * found.case.number.working.unit * abs(found.case["coef"][0])
    return _wider(found, np.where(found.exact("x") < 0, error, 0))


def elu_goes_by_y(found: Evidence) -> Estimate:
    return _instead(found, found.exact("y") >= 0, found.exact("dy"))


def swish_gradient_cancels(found: Evidence) -> Estimate:
    """b y + s (1 - b y) subtracts two terms of the size of b x, and at worst loses the 1."""
    lost = np.minimum(4 * found.case.number.working.unit * _argument(found), 1)
    return _wider(found, lost * abs(_dy(found)))


def lowest_for_minus_infinity(found: Evidence) -> Estimate:
    return _instead(found, found.estimate.value == -np.inf, -found.case.number.largest)


def gradient_lost(found: Evidence) -> Estimate:
    lowest = -found.case.number.working.largest
    return _instead(found, found.exact("x") <= lowest, 0.0)


def sum_overflows(found: Evidence) -> Estimate:
    """The terms of either sign may add up to their infinity, and both infinities to NaN."""
    x, number = found.inputs["x"], found.case.number
    limit = number.working.largest / math.prod(found.case["window"])
    up, down = (
        found.redone(x=np.fmax(sign * x.astype(number.exact), 0)).value > limit for sign in (1, -1)
    )
    actual = found.actual.astype(found.estimate.value.dtype) * np.sign(found.case["alpha"])
    possible = np.where(np.isnan(actual), up & down, np.where(actual > 0, up, down))
    return _instead(found, possible & ~np.isfinite(actual), actual)


def windows_dropped(found: Evidence) -> Estimate:
    """An input gets only some of the gradients that are its due."""
    # The sum of a subset lies between that of the negative terms and that of the positive ones.
    half = found.redone(dy=abs(found.inputs["dy"])).value / 2
    middle = found.estimate._replace(value=found.estimate.value / 2)
    return _wider(found._replace(estimate=middle), half)


def column_misread(found: Evidence) -> Estimate:
    """From the 2^31st thread on, a window's last column may be read from another place.

    The one window in which the count of threads wraps around may get any value.
    """
    case, (threads, group) = found.case, causes.threads(found.case)
    plane = case.operation.shapes(case)["out"][2:]
    nth = np.ravel_multi_index(tuple(np.mgrid[found.box[2:]]), plane)
    source, value = found.inputs["dy" if case.backward else "x"], found.estimate.value
    largest, (*others, width) = float(np.nanmax(abs(source[found.box[:2]]))), case["window"]
    if case.mode.startswith("max"):
        narrower = case.but(window=(*others, width - 1))
        low, high = narrower.operation.estimate(narrower, found.inputs, found.box).value, largest
        centre, reach = (low + high) / 2, (high - low) / 2
    else:
        columns = width - case["padding"][-1] * (case.mode == "average_exclude_padding")
        centre, reach = value, np.full_like(value, 2 * largest / columns)
    is_late = (nth + 1) * group > 2**31
    flawed = _wider(found._replace(estimate=_instead(found, is_late, centre)), is_late * reach)
    return flawed._replace(free=(nth == threads % 2**32 // group) & (threads > 2**32))


def short_accumulator(found: Evidence) -> Estimate:
    """Each contribution, and the old output, is rounded to 16 bits and added in 16 bits."""
    case, dy = found.case, found.inputs["dy"]
    size, terms = found.redone(dy=abs(dy)).value, found.redone(dy=np.ones_like(dy)).value
    if case["beta"] and case["alpha"]:
        size = size + abs(found.old.astype(size.dtype) * case["beta"] / case["alpha"])
    underflow = case.number.tiny / abs(case["alpha"] or 1)
    return _wider(found, (terms + 1) * (case.number.unit * size + underflow))


def ties_in_another_order(found: Evidence) -> Estimate:
    """The same pooling with its spatial axes in whichever other order fits best."""
    case = found.case
    orders = list(itertools.permutations(range(2, len(case.shape))))
    target = found.actual.astype(float) - case["beta"] * np.nan_to_num(found.old.astype(float))
    estimates = [_with_axes(found, (0, 1, *order)) for order in orders]
    return min(estimates, key=lambda e: float(np.nansum(abs(case["alpha"] * e.value - target))))


def _with_axes(found: Evidence, order: Ints) -> Estimate:
    case, back = found.case, np.argsort(order)
    names = ("window", "stride", "padding")
    geometry = {name: tuple(case[name][axis - 2] for axis in order[2:]) for name in names}
    turned = case.but(tuple(case.shape[axis] for axis in order), **geometry)
    inputs = {name: array.transpose(order) for name, array in found.inputs.items()}
    box, old = tuple(found.box[axis] for axis in order), found.old.transpose(order)
    estimate = turned.operation.estimate(turned, inputs, box)
    if case.number.dtype.itemsize == 2:
        estimate = short_accumulator(Evidence(turned, inputs, box, estimate, old, old, ""))
    return Estimate(estimate.value.transpose(back), estimate.absolute(case.number).transpose(back))


def flushes_subnormals(found: Evidence) -> Estimate:
    """A float32 atomic add takes subnormal terms and sums for 0."""
    terms = found.redone(dy=np.ones_like(found.inputs["dy"])).value
    smallest_normal = 2.0**found.case.number.least_exponent
    return _wider(found, 2 * terms * smallest_normal / abs(found.case["alpha"] or 1))


def rounds_twice(found: Evidence) -> Estimate:
    """The exponentials wait in the 16-bit output while their sum is formed."""
    case, number, x = found.case, found.case.number, found.exact("x")
    terms, scale = np.exp(x - _row_maxima(found)), abs(case["alpha"]) or 1
    error = (number.unit * found.estimate.value * scale + number.tiny / 2) / scale
    return _wider(found, np.maximum(error, _rounding_of_terms(found, terms)))


def exponentials_out_of_range(found: Evidence) -> Estimate:
    """With no maximum subtracted, those exponentials overflow or are subnormal."""
    number, terms = found.case.number, np.exp(found.exact("x"))
    overflowed = found._replace(estimate=_instead(found, terms > number.largest, np.inf))
    is_subnormal = terms < 2.0**number.least_exponent
    return _wider(overflowed, is_subnormal * _rounding_of_terms(found, terms))


def _rounding_of_terms(found: Evidence, terms: Array) -> Array:
    result: Array = found.case.number.ulp(terms) / 2 / terms.sum(axes(found.case), keepdims=True)
    return result


def _row_maxima(found: Evidence) -> Array:
    result: Array = found.exact("x").max(axes(found.case), keepdims=True)
    return result


def padding_counts(found: Evidence) -> Estimate:
    """A row is filled up to a power of two with the lowest float, which ties with such a row."""
    x, lowest = found.exact("x"), -found.case.number.working.largest
    length = math.prod(x.shape[axis] for axis in axes(found.case))
    ties = (x == lowest).sum(axes(found.case), keepdims=True)
    share = (x == lowest) / (ties + 2 ** math.ceil(math.log2(length)) - length)
    return _instead(found, _row_maxima(found) == lowest, share)


def nothing_for_minus_infinity(found: Evidence) -> Estimate:
    value = -np.inf if found.case.mode == "log" else 0.0
    return _instead(found, _row_maxima(found) == -np.inf, value)


def log_softmax_cancels(found: Evidence) -> Estimate:
    """x - (max + log(sum)) rounds the logarithm at the size of the maximum."""
    top = abs(_row_maxima(found))
    terms = math.prod(found.case.shape[axis] for axis in axes(found.case))
    return _wider(found, np.minimum(found.case.number.working.unit * top, math.log(terms)))


def approximate_tanh(found: Evidence) -> Estimate:
    y = np.tanh(found.exact("x"))
    return _wider(
        found, APPROXIMATE_TANH * abs(2 * y * y * _dy(found) if found.case.backward else y)
    )


def fast_exp(found: Evidence) -> Estimate:
    """CUDA documents 2 + 1.173 |x| ULP for __expf."""
    argument = _argument(found)
    size = abs(argument) if found.case.mode == "exp" else np.maximum(-argument, 0)
    relative = (2 + 1.173 * size) * 2 * found.case.number.working.unit
    return _wider(found, relative * abs(found.estimate.value))


def softplus_cancels(found: Evidence) -> Estimate:
    return _wider(found, np.full_like(found.estimate.value, FAST_LOG))


def gelu_cancels(found: Evidence) -> Estimate:
    """1 + erf keeps the absolute error of an erf near -1, which is 2 ULP."""
    x = found.exact("x")
    factor = abs(_dy(found)) if found.case.backward else abs(x)
    return _wider(found, np.where(x < 0, 2 * found.case.number.working.unit * factor, 0))


def other_side_of_the_kink(found: Evidence) -> Estimate:
    x, coef = found.exact("x"), found.case.held(found.case["coef"][0])
    if found.case.mode == "elu":
        return _wider(
            found._replace(estimate=_instead(found, x == 0, coef * found.exact("dy"))),
            (x == 0) * found.case.number.working.unit * abs(coef * found.exact("dy")),
        )
    return _instead(found, x == coef, 0.0)


def other_nan_option(found: Evidence) -> Estimate:
    other = found.case.but(nan="ignore" if found.case["nan"] == "propagate" else "propagate")
    return other.operation.estimate(other, found.inputs, found.box)._replace(free=None)

"""The values that an activation's numerical defects give. Each model changes only its own."""

import math

import numpy as np

from conformance.cases.numerics import Array
from conformance.judging.defect import (
    Evidence,
)
from conformance.operations.activation.reference import gelu_tanh_factor

APPROXIMATE_TANH = 2.0**-16  # relative, as measured; PTX promises only 2^-11
SATURATED_TANH = 16  # beyond this argument, the approximation is exactly 1
FAST_LOG = 2.0**-21  # absolute, as CUDA documents for __logf near 1


def _argument(found: Evidence) -> Array:
    """What the sigmoid or the exponential is taken of."""
    coef = found.case["coef"] if found.case.mode == "swish" else (1,)
    return found.exact("x") * found.case.as_received(coef[0])


def _dy(found: Evidence) -> Array:
    return found.exact("dy") if found.case.is_gradient else np.ones(1)


def early_zero(found: Evidence) -> Evidence:
    """1 / (1 + exp(-x)) is 0 once exp overflows; the graph API's division gives up at 2^126."""
    is_fast = found.target == "cudnn-graph" and found.case.mode == "swish"
    limit = math.log(found.case.format.working.largest / (4 if is_fast else 1))
    return found.instead(_argument(found) < 1e-5 - limit, 0.0)


def nan_at_infinity(found: Evidence) -> Evidence:
    return found.instead(abs(_argument(found)) > found.case.format.working.largest, np.nan)


def elu_cancels(found: Evidence) -> Evidence:
    """exp(x) - 1 keeps the absolute error of an exp near 1, which is 2 ULP."""
    error = 4 * found.case.format.working.unit * abs(found.case["coef"][0])
    return found.wider(np.where(found.exact("x") < 0, error, 0))


def elu_goes_by_y(found: Evidence) -> Evidence:
    return found.instead(found.exact("y") >= 0, found.exact("dy"))


def swish_gradient_cancels(found: Evidence) -> Evidence:
    """b y + s (1 - b y) subtracts two terms of the size of b x, and at worst loses the 1."""
    lost = np.minimum(4 * found.case.format.working.unit * _argument(found), 1)
    return found.wider(lost * abs(_dy(found)))


def approximate_tanh(found: Evidence) -> Evidence:
    y = np.tanh(found.exact("x"))
    return found.wider(
        APPROXIMATE_TANH * abs(2 * y * y * _dy(found) if found.case.is_gradient else y)
    )


def fast_exp(found: Evidence) -> Evidence:
    """CUDA documents 2 + 1.173 |x| ULP for __expf."""
    argument = _argument(found)
    size = abs(argument) if found.case.mode == "exp" else np.maximum(-argument, 0)
    relative = (2 + 1.173 * size) * 2 * found.case.format.working.unit
    return found.wider(relative * abs(found.estimate.value))


def softplus_cancels(found: Evidence) -> Evidence:
    return found.wider(np.full_like(found.estimate.value, FAST_LOG))


def gelu_cancels(found: Evidence) -> Evidence:
    """1 + erf keeps the absolute error of an erf near -1, which is 2 ULP."""
    x = found.exact("x")
    factor = abs(_dy(found)) if found.case.is_gradient else abs(x)
    return found.wider(np.where(x < 0, 2 * found.case.format.working.unit * factor, 0))


def gelu_tanh_cancels(found: Evidence) -> Evidence:
    """1 + tanh keeps the approximate tanh's absolute error, until on the left it is just 0."""
    x = found.exact("x")
    argument = abs(x) * gelu_tanh_factor(x) / 2
    factor = abs(_dy(found)) if found.case.is_gradient else abs(x)
    near = APPROXIMATE_TANH * np.tanh(argument) / 2 * factor
    far = np.where(x < 0, abs(found.estimate.value), 0)
    return found.wider(np.where(argument < SATURATED_TANH, near, far))


def gelu_tanh_overflows(found: Evidence) -> Evidence:
    """The gradient multiplies a sech of 0 by 3 c x^2 + 1, and the function 0 by -inf."""
    if not found.case.is_gradient:
        return nan_at_infinity(found)
    x = found.exact("x").astype(np.float32)
    return found.instead(np.isinf(3 * (np.float32(0.044715) * x * x)), np.nan)


def other_side_of_the_kink(found: Evidence) -> Evidence:
    x, coef = found.exact("x"), found.case.as_received(found.case["coef"][0])
    if found.case.mode == "elu":
        return found.instead(x == 0, coef * found.exact("dy")).wider(
            (x == 0) * found.case.format.working.unit * abs(coef * found.exact("dy")),
        )
    return found.instead(x == coef, 0.0)

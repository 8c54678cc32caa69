"""Each activation as a graph of pointwise nodes, which compute in float32.

cuDNN's own activation nodes use CUDA's fast intrinsics, and several lose all accuracy in their
tails. They are what `engine="graph"` runs. The other formulas here avoid those losses, and run
when no engine is named. `is_float32` is false for a result in a 16-bit type.
"""

import math
from collections.abc import Sequence

from cudnn_ctypes._operations.activation.expressions import Expression, apply, where

_E = 2.7182817459106445  # e as a float
_LOW = 2.0**-24
_ROUNDER = 1.5 * 2**23  # a float32 sum with it has no fraction
_LN2_HIGH = 0.693359375  # it has few bits, so its multiples are exact
_TANH_SERIES = (-1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925, 21844 / 6081075, -1.4558e-3)
# Phi(-a) exp(a^2 / 2) / t as a polynomial in 1 - t, where t = 1 / (1 + 0.3 a): least-squares fits
# on a = 0 to 15, with relative errors of 1.3e-5 and 5e-9.
_NORMAL_TAIL = (0.5, -0.829844605, 0.617926129, -0.0745508876, -0.171241282, 0.0777840767)
_FLOAT32_NORMAL_TAIL = (
    *(0.5, -0.829807259, 0.618146098, -0.081022612, -0.13974534),
    *(0.0234794721, 0.00977251592, 0.071684427, -0.0735594889, 0.0207393315),
)
# The tanh form of GELU is x sigmoid(z), for z = _GELU_LINEAR x + _GELU_CUBIC x^3.
_GELU_LINEAR = math.sqrt(8 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def build(
    mode: str, coef: Sequence[float], nan: str, direction: str, is_float32: bool, native: bool
) -> Expression:
    """The expression for an activation or its gradient."""
    dy, x, y = (Expression(tensor=name) for name in ("dy", "x", "y"))
    backward = direction == "backward"
    drops_nan = nan == "ignore" and mode in ("relu", "clipped_relu") and not backward
    own = _own_node(mode, coef) if native and not drops_nan else None
    if own:
        name, settings = own
        if backward:
            return apply(f"{name}_BWD", x, dy, **settings)
        return apply(f"{name}_FWD", x, **settings)
    if native and mode == "exp":
        return dy * apply("EXP", x) if backward else apply("EXP", x)
    return (
        _gradient(mode, coef, dy, x, y, is_float32)
        if backward
        else _forward(mode, coef, nan, x, is_float32)
    )


def _own_node(mode: str, coef: Sequence[float]) -> tuple[str, dict[str, float]] | None:
    if mode in ("sigmoid", "tanh", "relu", "softplus", "gelu"):
        return mode.upper(), {}
    if mode == "gelu_tanh":
        return "GELU_APPROX_TANH", {}
    if mode == "clipped_relu" and coef[0] > 0:
        return "RELU", {"relu_upper_clip": coef[0]}
    if mode == "elu":
        return "ELU", {"elu_alpha": coef[0]}
    if mode == "swish":
        return "SWISH", {"swish_beta": coef[0]}
    return None


def _forward(
    mode: str, coef: Sequence[float], nan: str, x: Expression, is_float32: bool
) -> Expression:
    match mode:
        case "identity":
            return x
        case "abs":
            return abs(x)
        case "relu":
            return apply("RELU_FWD", x) if nan == "propagate" else where(x > 0.0, x, 0.0)
        case "clipped_relu":
            positive = _forward("relu", (), nan, x, is_float32)
            return where(positive > coef[0], coef[0], positive)
        case "leaky_relu":
            return where(x > 0.0, x, x * coef[0])
        case "sigmoid":
            return _sigmoid(x, is_float32)
        case "swish" if is_float32:
            # Far to the left the gate is subnormal and has lost digits: form it e^32 higher.
            z = x * coef[0]
            small = _decay(abs(z) - (z < -64.0) * 32.0)
            near = _quotient(x * where(z < 0.0, small, 1.0), small + 1.0, is_float32)
            return where(z < -64.0, where(small > 0.0, x * small * math.exp(-32), small), near)
        case "swish":
            gate = _sigmoid(x, is_float32, coef[0])
            return where(gate > 0.0, x * gate, gate)  # infinity times a gate of 0 is 0
        case "tanh":
            return _tanh(x, is_float32)
        case "scaled_tanh":
            return _tanh(x * coef[0], is_float32) * coef[1]
        case "elu":
            t = _tanh(x * 0.5, is_float32)  # exp(x) - 1 = 2 t / (1 - t), with nothing to cancel
            return where(x < 0.0, _quotient(t, 1.0 - t, is_float32) * (2 * coef[0]), x)
        case "softplus":
            # log(1 + t) = 2 atanh(t / (2 + t)), whose series converges quickly for t <= 1.
            t = _exp(abs(x) * -1.0, is_float32)
            q = _quotient(t, t * 0.5 + 1.0, is_float32)
            series = [1 / (4**k * (2 * k + 1)) for k in range(7 if is_float32 else 4)]
            return apply("RELU_FWD", x) + q * _polynomial(q * q, series)
        case "power":
            return apply("POW", x * coef[1] + coef[0], coef[2])
        case "exp":
            return _exp(x, is_float32)
        case "gelu_tanh":
            size, _, small = _cubic_tail(x)
            return apply("RELU_FWD", x) - _quotient(size * small, small + 1.0, is_float32)
        case _:
            size, ratio, bell = _normal_tail(x, is_float32)
            return apply("RELU_FWD", x) - size * ratio * bell


def _gradient(
    mode: str, coef: Sequence[float], dy: Expression, x: Expression, y: Expression, is_float32: bool
) -> Expression:
    match mode:
        case "identity":
            return dy
        case "abs":
            return dy * ((x > 0.0) - (x < 0.0))
        case "relu":
            return where(x > 0.0, dy, 0.0)
        case "clipped_relu":
            return where(x > coef[0], 0.0, where(x > 0.0, dy, 0.0))
        case "leaky_relu":
            return where(x > 0.0, dy, dy * coef[0])
        case "sigmoid":
            return dy * (y * (1.0 - y))
        case "swish":
            scaled = _clamped(x * coef[0])
            gate = _sigmoid(scaled, is_float32)
            return dy * (gate * (scaled * (1.0 - gate) + 1.0))
        case "tanh":
            return dy * (1.0 - y * y)
        case "scaled_tanh":
            t = _tanh(x * coef[0], is_float32)
            return dy * ((1.0 - t * t) * (coef[0] * coef[1]))
        case "elu":
            return where(x < 0.0, dy * (y + coef[0]), dy)
        case "softplus":
            return dy * _sigmoid(x, is_float32)
        case "power":
            return dy * (apply("POW", x * coef[1] + coef[0], coef[2] - 1) * (coef[1] * coef[2]))
        case "exp":
            return dy * _exp(x, is_float32)
        case "gelu_tanh":
            size, square, small = _cubic_tail(x)
            gate = _reciprocal(small + 1.0, is_float32)
            fall = size * (square * (-3 * _GELU_CUBIC) - _GELU_LINEAR)
            left = (fall * gate + 1.0) * gate * small
            return dy * where(x < 0.0, left, 1.0 - left)
        case _:
            size, ratio, bell = _normal_tail(x, is_float32)
            left = (ratio - size * (1 / math.sqrt(math.tau))) * bell
            return dy * where(x < 0.0, left, 1.0 - left)


def _polynomial(x: Expression, coefficients: Sequence[float]) -> Expression:
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def _quotient(a: Expression, b: Expression, is_float32: bool) -> Expression:
    return (
        a * apply("RECIPROCAL", b) if is_float32 else a / b
    )  # DIV is quicker, and up to 2 ULP off


def _reciprocal(x: Expression, is_float32: bool) -> Expression:
    return apply("RECIPROCAL", x) if is_float32 else 1.0 / x


def _clamped(x: Expression, limit: float = 200.0) -> Expression:
    return apply("RELU_FWD", x, relu_lower_clip=-limit, relu_upper_clip=limit)


def _exp(x: Expression, is_float32: bool) -> Expression:
    if not is_float32:
        return apply("EXP", x)
    # EXP's error grows by over 1 ULP for each unit of x. POW's does not, but its base is inexact.
    x = _clamped(x)
    return apply("POW", x * 0.0 + _E, x) * (x * (1 - math.log(_E)) + 1.0)


def _decay(x: Expression) -> Expression:
    """exp(-x) to float32's accuracy for x >= 0, at a fraction of the cost of `_exp`."""
    x = _clamped(x)
    halvings = (x * math.log2(math.e) + _ROUNDER) - _ROUNDER
    rest = (halvings * _LN2_HIGH - x) + halvings * (math.log(2) - _LN2_HIGH)
    # EXP gives nearly a power of two. Splitting off all but its first 8 bits leaves just that.
    nearly = apply("EXP", halvings * -math.log(2))
    lifted = nearly * 2.0**16 + nearly
    return (lifted - (lifted - nearly)) * apply("EXP", rest)


def _sigmoid(x: Expression, is_float32: bool, slope: float = 1.0) -> Expression:
    """The sigmoid of slope * x, whose left tail does not end where exp(-x) overflows."""
    if not is_float32:
        return _LOW / (apply("EXP", x * -slope + math.log(_LOW)) + _LOW)
    x *= slope
    small = _decay(abs(x))
    return where(x < 0.0, small, 1.0) / (small + 1.0)


def _tanh(x: Expression, is_float32: bool) -> Expression:
    if not is_float32:
        return apply("TANH_FWD", x)
    square, small = x * x, apply("EXP", abs(x) * -2.0)
    near_zero = x + x * (square * _polynomial(square, _TANH_SERIES))
    size = 1.0 - (small + small) * apply("RECIPROCAL", small + 1.0)
    return where(abs(x) < 0.5, near_zero, where(x < 0.0, size * -1.0, size))


def _normal_tail(x: Expression, is_float32: bool) -> tuple[Expression, Expression, Expression]:
    """Return a = |x|, and two factors of Phi(-a): a slowly varying ratio, and exp(-a^2 / 2)."""
    size = _clamped(abs(x), 20.0)
    t = _reciprocal(size * 0.3 + 1.0, is_float32)
    ratio = t * _polynomial(1.0 - t, _FLOAT32_NORMAL_TAIL if is_float32 else _NORMAL_TAIL)
    return size, ratio, apply("EXP", size * size * -0.5)


def _cubic_tail(x: Expression) -> tuple[Expression, Expression, Expression]:
    """Return a = |x|, its square, and exp(-z) for the z that the tanh form of GELU has at a."""
    size = _clamped(abs(x), 20.0)
    square = size * size
    return size, square, apply("EXP", size * (square * -_GELU_CUBIC - _GELU_LINEAR))

"""The activations, their derivatives and their error bounds. docs/bounds.md derives the bounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.cases.numerics import Array, Estimate, Format
from conformance.operations.activation import normal

EXACT_MODES = ("relu", "clipped_relu", "identity", "abs")
# Their gradients choose a branch by the sign of x, which NaN does not have.
_BRANCHING_MODES = ("relu", "clipped_relu", "abs", "leaky_relu", "elu")
_EXP_RANGE = 750  # beyond this size, float64's exponential is 0 or infinite
_CUBIC_ROUNDINGS = 7  # in k (x + c x^3): two constants, four products and a sum


def function(mode: str, x: Array, coef: Sequence[float], math: Any = np) -> Any:
    """The activation itself, in the precision of `x`. `math` provides exp and its kin."""
    match mode:
        case "identity":
            return x
        case "abs":
            return abs(x)
        case "relu":
            return math.maximum(x, 0)
        case "clipped_relu":
            return math.minimum(math.maximum(x, 0), coef[0])
        case "leaky_relu":
            return np.where(x > 0, x, coef[0] * x)
        case "sigmoid":
            return 1 / (1 + _exp(-x, math))
        case "swish":
            return _gated(x, _exp(-coef[0] * x, math))
        case "gelu_tanh":
            return _gated(x, _exp(-x * gelu_tanh_factor(x), math))
        case "tanh":
            return math.tanh(x)
        case "scaled_tanh":
            return coef[1] * math.tanh(coef[0] * x)
        case "elu":
            return math.maximum(x, 0) + coef[0] * math.expm1(math.minimum(x, 0))
        case "softplus":
            return math.maximum(x, 0) + math.log1p(_exp(-abs(x), math))
        case "power":
            return math.power(coef[0] + coef[1] * x, coef[2])
        case "exp":
            return _exp(x, math)
        case _:
            size = math.minimum(abs(x), 1000)
            return math.maximum(x, 0) - size * normal.tail(size, math)


def gelu_tanh_factor(x: Array, cubic_weight: int = 1) -> Any:
    """z / x, where the tanh form of GELU is x sigmoid(z). A weight of 3 gives dz / dx."""
    linear = x.dtype.type("1.59576912160573071175978423973752747")  # sqrt(8 / pi)
    return x * x * (cubic_weight * linear * x.dtype.type("0.044715")) + linear


def library_ulps(format: Format) -> float:
    """What a transcendental function may be off by before its last rounding, in ULP."""
    return 0.25 if format.dtype.itemsize == 2 else 7.5


def forward(mode: str, x: Array, coef: Sequence[float], nan: str, format: Format) -> Estimate:
    if nan == "ignore" and mode in ("relu", "clipped_relu"):
        x = np.where(np.isnan(x), 0, x)
    y, u, tiny = function(mode, x, coef), format.working.unit, format.working.tiny
    if mode in EXACT_MODES:
        return Estimate(y)
    if mode == "leaky_relu":
        return Estimate(y, np.where(x > 0, 0, u * abs(y)))
    error = free = None  # what rounding the function's argument does to its value
    if mode == "swish" and abs(np.frexp(coef[0])[0]) != 0.5:  # a power of 2 scales exactly
        z = coef[0] * x
        error = u * abs(y * z) * _sigmoid(-z)
    elif mode == "scaled_tanh":
        z = np.clip(coef[0] * x, -1000, 1000)
        error = abs(coef[1]) * (u * abs(z) * _tanh_slope(z) + tiny) + u * abs(y)
    elif mode == "gelu":
        error = 4 * u * x * x * (np.maximum(x, 0) - y)
    elif mode == "gelu_tanh":  # z sigmoid(-z) is (x - y) z / x
        error = _CUBIC_ROUNDINGS * u * y * (x - y) * gelu_tanh_factor(x)
    elif mode == "power":
        error, free = _power_error(x, coef[0], coef[1], coef[2], format)
    return Estimate(y, error, library_ulps(format), free)


def backward(
    mode: str, dy: Array, x: Array, y: Array, coef: Sequence[float], format: Format
) -> Estimate:
    slope, error, free = _derivative(mode, x, y, coef, format)
    value, working = dy * slope, format.working
    # Where the slope may be 0, selecting gives 0 and multiplying gives NaN. Both are in use.
    free = free | (~np.isfinite(dy) & (abs(slope) <= error))
    if mode in _BRANCHING_MODES:
        free |= np.isnan(x)
    if mode in EXACT_MODES:
        return Estimate(value, free=free)
    error = abs(dy) * error + 2 * working.unit * abs(value) + working.tiny
    # A slope that has overflowed makes the product infinite, whether or not it should be.
    overflowed = np.isinf(y) if mode == "exp" else abs(slope) > working.largest
    return Estimate(value, error, free=free | (overflowed & ~(abs(value) / 2 > working.largest)))


def _derivative(
    mode: str, x: Array, y: Array, coef: Sequence[float], format: Format
) -> tuple[Any, Any, Any]:
    """Return the derivative, its absolute error bound, and where nothing is promised."""
    if mode in (*EXACT_MODES, "leaky_relu"):
        top = coef[0] if mode == "clipped_relu" else np.inf
        left: Any = (
            coef[0] if mode == "leaky_relu" else np.sign(x) if mode == "abs" else mode == "identity"
        )
        return np.where(x > 0, x <= top, left).astype(x.dtype), 0, False
    u, tiny = format.working.unit, format.working.tiny
    coef = [x.dtype.type(value) for value in coef]  # their products must not round to float64
    library = 2 * format.unit * (library_ulps(format) + 0.5 * (format is format.working))
    # A kernel may start from the given y or compute its own, so y carries either error.
    exact = forward(mode, x, coef, "propagate", format)
    y_error = np.fmax(abs(y - exact.value), exact.absolute(format) + u * abs(exact.value))
    match mode:
        case "sigmoid":
            slope = _sigmoid(x) * _sigmoid(-x)
            return slope, y_error * (abs(1 - 2 * exact.value) + y_error) + 2 * u * slope, False
        case "tanh" | "scaled_tanh":
            a, b = coef or (1.0, 1.0)
            t, t_error = np.tanh(a * x), y_error / abs(b or 1)
            error = t_error * (2 * abs(t) + t_error) + 4 * u
            return a * b * _tanh_slope(a * x), abs(a * b) * error, False
        case "elu":
            slope = np.where(x < 0, coef[0] * np.exp(x), 1)
            error = np.where(x < 0, y_error + library * abs(slope), 0)
            return slope, error, (x < 0) & (y == 0) & (coef[0] != 0)  # y has lost the sign of x
        case "swish":
            z = np.clip(coef[0] * x, -12000, 64)  # beyond these, the slope is 0 or 1
            gate, rest = _sigmoid(z), _sigmoid(-z)
            gate_error = gate * ((library + u * abs(z)) * rest + 6 * u * gate) + tiny
            error = gate_error * (1 + abs(z)) + 4 * u * gate * (1 + abs(z) * rest)
            from_y = abs(coef[0] * (y - exact.value)) * _sigmoid(-coef[0] * x)
            return gate * (1 + z * rest), error + np.fmax(from_y, 0), False
        case "softplus":
            return _sigmoid(x), library * _sigmoid(x) + 2 * tiny, False
        case "exp":
            return exact.value, y_error, False
        case "power":
            a, b, g = coef
            base = a + b * x
            slope = g * b * np.power(base, g - 1)
            error, free = _power_error(x, a, b, g - 1, format)
            exponent_error = u * abs((g - 1) * np.log(abs(base) + (base == 0)))
            relative = library + 2 * u + exponent_error
            error = abs(g * b) * (error + 8 * tiny) + relative * abs(slope) + tiny
            overflows = (abs(slope) > abs(g * b) * format.working.largest) & (abs(g * b) < 1)
            return slope, error, free | overflows
        case "gelu_tanh":
            size = np.minimum(abs(x), 1000)
            z, rise = size * gelu_tanh_factor(size), size * gelu_tanh_factor(size, 3)
            tail = _sigmoid(-z)
            bump = rise * tail * (1 - tail)
            error = library * (tail + bump + (x > 0)) + tiny * (2 + np.minimum(rise, 2400))
            error += _CUBIC_ROUNDINGS * u * (z * (tail + bump) + bump)
            return np.where(x < 0, tail - bump, 1 - tail + bump), error, False
        case _:
            size = np.minimum(abs(x), 1000)
            tail, bump = normal.tail(size), size * normal.density(size)
            error = (library + 4 * u * size * size) * (tail + bump) + library * (x > 0)
            slope = np.where(x < 0, tail - bump, 1 - tail + bump)
            return slope, error + tiny * (2 + np.minimum(size, 40)), False


def _exp(x: Array, math: Any) -> Any:
    """NumPy takes several times as long for a result that is out of range."""
    if x.dtype == np.float64 and abs(x.flat[0]) > _EXP_RANGE:
        if x.min() > _EXP_RANGE:
            return np.full_like(x, np.inf)
        if x.max() < -_EXP_RANGE:
            return np.zeros_like(x)
    return math.exp(x)


def _gated(x: Array, odds: Array) -> Any:
    """x sigmoid(z), from the odds exp(-z)."""
    y = x / (1 + odds)
    if np.isnan(y.max()):
        y[np.isinf(odds)] = 0  # the limit, where x is infinite too
    return y


def _sigmoid(x: Array) -> Any:
    return function("sigmoid", x, ())


def _tanh_slope(x: Array) -> Any:
    return 4 * _sigmoid(2 * x) * _sigmoid(-2 * x)


def _power_error(x: Array, a: float, b: float, g: float, format: Format) -> tuple[Array, Array]:
    """What the two roundings in a + b x do to its power, and where they leave its sign open."""
    size = abs(a + b * x)
    shift = format.working.unit * (abs(b * x) + size) + format.working.tiny
    relative = np.expm1(-abs(g) * np.log1p(-shift / size))
    overflows = np.isfinite(x) & (np.maximum(size, abs(b * x)) > format.working.largest)
    return relative * np.power(size, g), ((size <= shift) & np.isfinite(x)) | overflows

"""Activations for the target `numpy`."""

import math
from typing import Any

import numpy as np

from conformance.targets.storage import load, store

_erfc = np.vectorize(math.erfc, otypes=[float])
_TWICE_ROOT = math.sqrt(8 / math.pi)  # (1 + tanh u) / 2 is the sigmoid of 2 u


def _sigmoid(x: Any) -> Any:
    small = np.exp(-abs(x))  # exp(-x) would overflow while the result is still above zero
    return np.where(x < 0, small, 1) / (1 + small)


def _times_sigmoid(factor: Any, z: Any) -> Any:
    # Far to the left the sigmoid is subnormal and has lost digits, so it is formed e^32 higher.
    far = np.where(z < -1500, 0, factor * np.exp(z + 32) * math.exp(-32))
    return np.where(z < -64, far, factor * _sigmoid(z))


def _normal_cdf(x: Any) -> Any:
    return _erfc(-x.astype(float) / math.sqrt(2)) / 2


def activation(
    x: Any,
    mode: str,
    *,
    coef: Any = None,
    nan: str = "propagate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    x = load(x)
    larger = np.maximum if nan == "propagate" else np.fmax
    match mode:
        case "sigmoid":
            y = _sigmoid(x)
        case "tanh":
            y = np.tanh(x)
        case "relu":
            y = larger(x + 0, 0)  # the sum quiets a signalling NaN, which fmax would not skip
        case "clipped_relu":
            y = np.minimum(larger(x + 0, 0), coef)
        case "elu":
            y = np.where(x < 0, coef * np.expm1(x), x)
        case "swish":
            y = _times_sigmoid(x, coef * x)
        case "identity":
            y = x
        case "abs":
            y = abs(x)
        case "softplus":
            y = np.logaddexp(x, 0)
        case "leaky_relu":
            y = np.where(x > 0, x, coef * x)
        case "power":
            y = np.power(coef[0] + coef[1] * x, coef[2])
        case "scaled_tanh":
            y = coef[1] * np.tanh(coef[0] * x)
        case "exp":
            y = np.exp(x)
        case "gelu":
            # Far to the left the probability is subnormal, so its asymptotic series takes over.
            series = np.polyval([-945, 105, -15, 3, -1, 1], 1 / (x * x))
            far = -np.exp(x * x / -2) * series / math.sqrt(math.tau)
            y = np.where(x < -37.5, far, x * _normal_cdf(x)).astype(x.dtype)
        case "gelu_tanh":
            y = _times_sigmoid(x, _TWICE_ROOT * (x + 0.044715 * x * x * x))
        case _:
            raise NotImplementedError(mode)
    return store(y, alpha, beta, out)


def activation_backward(
    dy: Any,
    x: Any,
    y: Any,
    mode: str,
    *,
    coef: Any = None,
    nan: str = "propagate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    dy, x, y = load(dy), load(x), load(y)
    match mode:
        case "sigmoid":
            slope = y * (1 - y)
        case "tanh":
            slope = 1 - y * y
        case "relu":
            slope = x > 0
        case "clipped_relu":
            slope = (x > 0) & (x <= coef)
        case "elu":
            slope = np.where(x < 0, y + coef, 1)
        case "swish":
            z = np.clip(coef * x, -1500, 1500)
            slope = _sigmoid(z) * (1 + z * _sigmoid(-z))
        case "identity":
            slope = 1
        case "abs":
            slope = np.sign(x)
        case "softplus":
            slope = _sigmoid(x)
        case "leaky_relu":
            slope = np.where(x > 0, 1, coef).astype(x.dtype)
        case "power":
            slope = coef[2] * coef[1] * np.power(coef[0] + coef[1] * x, coef[2] - 1)
        case "scaled_tanh":
            slope = coef[0] * coef[1] * (1 - np.tanh(coef[0] * x) ** 2)
        case "exp":
            slope = y
        case "gelu":
            z = np.clip(x, -50, 50)
            slope = _normal_cdf(z).astype(x.dtype) + z * np.exp(z * z / -2) / math.sqrt(math.tau)
        case "gelu_tanh":
            x = np.clip(x, -50, 50)
            z = _TWICE_ROOT * (x + 0.044715 * x * x * x)
            rise = _TWICE_ROOT * (x + 3 * 0.044715 * x * x * x)
            slope = _sigmoid(z) * (1 + rise * _sigmoid(-z))
        case _:
            raise NotImplementedError(mode)
    return store(dy * slope, alpha, beta, out)

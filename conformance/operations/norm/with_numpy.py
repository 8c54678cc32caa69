"""Normalization for the target `numpy`."""

import math
from typing import Any

import numpy as np

from conformance.targets.storage import load


def _axes(x: Any, mode: str, scale: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes that the statistics cover, and those that the parameters lack."""
    if mode in ("layer", "rms"):
        first = x.ndim - scale.ndim
        return tuple(range(first, x.ndim)), tuple(range(first))
    spatial = tuple(range(2, x.ndim))
    return (0, *spatial) if mode == "batch" else spatial, (0, *spatial)


def _spread(array: Any, x: Any, axes: tuple[int, ...]) -> Any:
    """An array that lacks some axes of x, in a shape that broadcasts."""
    return load(array).reshape([1 if axis in axes else n for axis, n in enumerate(x.shape)])


def _moments(x: Any, mode: str, axes: tuple[int, ...]) -> tuple[Any, Any]:
    mean = 0 if mode == "rms" else x.mean(axes, keepdims=True)
    return mean, np.square(x - mean).mean(axes, keepdims=True)


def _store(results: list[Any], out: Any) -> Any:
    for result, array in zip(results, out if isinstance(out, tuple) else [out], strict=False):
        array[...] = result.reshape(array.shape)
    return out


def norm(
    x: Any,
    mode: str,
    scale: Any,
    bias: Any = None,
    *,
    epsilon: float = 1e-5,
    training: bool = False,
    running_mean: Any = None,
    running_var: Any = None,
    momentum: float = 0.1,
    out: Any,
) -> Any:
    """`out` is y, or (y, mean, inverse_std), or for "rms" (y, inverse_std)."""
    x, (axes, shared) = load(x), _axes(x, mode, scale)
    if running_mean is None or training:
        mean, variance = _moments(x, mode, axes)
    else:
        mean, variance = _spread(running_mean, x, axes), _spread(running_var, x, axes)
    if running_mean is not None and training:
        n = math.prod(x.shape[axis] for axis in axes)
        running_mean[...] = (1 - momentum) * running_mean + momentum * mean.ravel()
        running_var[...] = (1 - momentum) * running_var + momentum * n / (n - 1) * variance.ravel()
    inverse_std = 1 / np.sqrt(variance + epsilon)
    y = (x - mean) * inverse_std * _spread(scale, x, shared)
    if bias is not None:
        y += _spread(bias, x, shared)
    return _store([y, inverse_std] if mode == "rms" else [y, mean, inverse_std], out)


def norm_backward(
    dy: Any,
    x: Any,
    mode: str,
    scale: Any,
    mean: Any = None,
    inverse_std: Any = None,
    *,
    epsilon: float = 1e-5,
    out: Any,
) -> Any:
    """`out` is (dx, dscale, dbias), or for "rms" (dx, dscale)."""
    dy, x, (axes, shared) = load(dy), load(x), _axes(x, mode, scale)
    if inverse_std is None:
        mean, variance = _moments(x, mode, axes)
        inverse_std = 1 / np.sqrt(variance + epsilon)
    else:
        mean = 0 if mode == "rms" else _spread(mean, x, axes)
        inverse_std = _spread(inverse_std, x, axes)
    normalized, g = (x - mean) * inverse_std, dy * _spread(scale, x, shared)
    dx = g - normalized * (g * normalized).mean(axes, keepdims=True)
    if mode != "rms":
        dx -= g.mean(axes, keepdims=True)
    return _store([dx * inverse_std, (dy * normalized).sum(shared), dy.sum(shared)], out)

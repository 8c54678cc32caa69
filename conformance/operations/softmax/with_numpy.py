"""Softmax for the target `numpy`."""

from typing import Any

import numpy as np

from conformance.targets.storage import load, store


def softmax(
    x: Any,
    axis: int = -1,
    *,
    algorithm: str = "accurate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    x = load(x)
    if algorithm != "fast":
        x -= x.max(axis, keepdims=True)
    terms = np.exp(x)
    total = terms.sum(axis, keepdims=True)
    return store(x - np.log(total) if algorithm == "log" else terms / total, alpha, beta, out)


def softmax_backward(
    dy: Any,
    y: Any,
    axis: int = -1,
    *,
    algorithm: str = "accurate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any,
) -> Any:
    dy, y = load(dy), load(y)
    if algorithm == "log":
        return store(dy - np.exp(y) * dy.sum(axis, keepdims=True), alpha, beta, out)
    return store(y * (dy - (y * dy).sum(axis, keepdims=True)), alpha, beta, out)

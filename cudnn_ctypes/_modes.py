"""The modes of each operation, and their parameters."""

from typing import Any

import numpy as np

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DType, choice, real
from cudnn_ctypes._errors import ArgumentError

LEGACY_ACTIVATIONS: dict[str, int] = {
    "sigmoid": raw.CUDNN_ACTIVATION_SIGMOID,
    "tanh": raw.CUDNN_ACTIVATION_TANH,
    "relu": raw.CUDNN_ACTIVATION_RELU,
    "clipped_relu": raw.CUDNN_ACTIVATION_CLIPPED_RELU,
    "elu": raw.CUDNN_ACTIVATION_ELU,
    "swish": raw.CUDNN_ACTIVATION_SWISH,
}
POOLING_MODES: dict[str, int] = {
    "max": raw.CUDNN_POOLING_MAX_DETERMINISTIC,
    "average_include_padding": raw.CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
    "average_exclude_padding": raw.CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
}
SOFTMAX_ALGORITHMS: dict[str, int] = {
    "accurate": raw.CUDNN_SOFTMAX_ACCURATE,
    "log": raw.CUDNN_SOFTMAX_LOG,
    "fast": raw.CUDNN_SOFTMAX_FAST,
}
SOFTMAX_MODES: dict[str, int] = {
    "channel": raw.CUDNN_SOFTMAX_MODE_CHANNEL,
    "instance": raw.CUDNN_SOFTMAX_MODE_INSTANCE,
}

# Each activation's parameters, with their defaults.
PARAMETERS: dict[str, dict[str, float | None]] = {
    "sigmoid": {},
    "tanh": {},
    "relu": {},
    "clipped_relu": {"ceiling": None},
    "elu": {"alpha": 1.0},
    "swish": {"beta": 1.0},
    "identity": {},
    "abs": {},
    "softplus": {},
    "leaky_relu": {"slope": 0.01},
    "power": {"a": None, "b": None, "g": None},
    "scaled_tanh": {"a": None, "b": None},
    "exp": {},
    "gelu": {},
}


def coefficients(mode: str, coef: Any, dtype: DType | None = None) -> tuple[float, ...]:
    """Return an activation's parameters from its `coef` argument."""
    parameters = choice("mode", mode, PARAMETERS)
    if coef is None:
        values = [value for value in parameters.values() if value is not None]
    else:
        values = list(coef) if np.iterable(coef) and not isinstance(coef, str) else [coef]
    if len(values) != len(parameters):
        wanted = f"coef=({', '.join(parameters)})" if parameters else "no coef"
        raise ArgumentError(f"{mode} takes {wanted}, not {coef!r}")
    return tuple(real("coef", value, dtype) for value in values)

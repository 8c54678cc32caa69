"""The activations' modes and parameters, and their legacy calls."""

from typing import Any

import numpy as np

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import NAN_OPTIONS, DType, choice, real
from cudnn_ctypes._errors import ArgumentError
from cudnn_ctypes._legacy.calls import BlendedForm
from cudnn_ctypes._legacy.descriptors import Recipe, Setter

LEGACY_MODES: dict[str, int] = {
    "sigmoid": raw.CUDNN_ACTIVATION_SIGMOID,
    "tanh": raw.CUDNN_ACTIVATION_TANH,
    "relu": raw.CUDNN_ACTIVATION_RELU,
    "clipped_relu": raw.CUDNN_ACTIVATION_CLIPPED_RELU,
    "elu": raw.CUDNN_ACTIVATION_ELU,
    "swish": raw.CUDNN_ACTIVATION_SWISH,
}
FORMS = {
    "forward": BlendedForm("cudnnActivationForward", ("x", "out")),
    "backward": BlendedForm("cudnnActivationBackward", ("y", "dy", "x", "out")),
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
    "gelu_tanh": {},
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


def recipe(mode: str, coef: Any, nan: str) -> Recipe:
    """The descriptor of a legacy mode."""
    codes = choice("mode", mode, LEGACY_MODES), choice("nan", nan, NAN_OPTIONS)
    (value,) = coefficients(mode, coef) or (0.0,)
    setters = [Setter("cudnnSetActivationDescriptor", (*codes, value))]
    if mode == "swish":
        setters.append(Setter("cudnnSetActivationDescriptorSwishBeta", (value,)))
    return Recipe("Activation", tuple(setters))

"""The activation descriptor, and the handle's methods that take it."""

from ctypes import byref, c_double, c_int
from typing import Any

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import NAN_OPTIONS, key_of
from cudnn_ctypes._errors import UnsupportedError
from cudnn_ctypes._legacy.descriptors import LegacyDescriptor, TensorDescriptor
from cudnn_ctypes._legacy.handle import (
    BaseHandle,
    check_same_shape,
    require,
    with_descriptors,
)
from cudnn_ctypes._operations.activation.calls import FORMS, LEGACY_MODES, recipe
from cudnn_ctypes._operations.activation.hazards import garbles_gradient


class ActivationDescriptor(LegacyDescriptor):
    """One of the legacy call's six activation modes.

    `coef` is clipped ReLU's ceiling, ELU's alpha or swish's beta. With `nan="ignore"`, ReLU and
    clipped ReLU turn NaN into 0.
    """

    def __init__(self, mode: str, *, coef: float | None = None, nan: str = "propagate") -> None:
        super().__init__(recipe(mode, coef, nan))

    def _settings(self) -> dict[str, Any]:
        code, nan, coef = c_int(), c_int(), c_double()
        raw.cudnnGetActivationDescriptor(self.pointer, code, nan, coef)
        mode = key_of(code.value, LEGACY_MODES)
        if mode == "swish":
            raw.cudnnGetActivationDescriptorSwishBeta(self.pointer, byref(coef))
        return {
            "mode": mode,
            "coef": coef.value if mode in ("clipped_relu", "elu", "swish") else None,
            "nan": key_of(nan.value, NAN_OPTIONS),
        }

    @property
    def mode(self) -> str:
        return str(self._settings()["mode"])

    @property
    def coef(self) -> float | None:
        value: float | None = self._settings()["coef"]
        return value

    @property
    def nan(self) -> str:
        return str(self._settings()["nan"])


class ActivationMethods(BaseHandle):
    def activation_forward(
        self,
        activation: ActivationDescriptor,
        x_desc: TensorDescriptor,
        x: Any,
        y_desc: TensorDescriptor,
        y: Any,
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Apply an activation to `x`. `y` may be `x`."""
        arrays = with_descriptors(x=(x_desc, x), y=(y_desc, y))
        require("activation", activation, ActivationDescriptor)
        check_same_shape(arrays)
        self._run_blended(FORMS["forward"], [activation], arrays, alpha, beta, in_place=["x"])

    def activation_backward(
        self,
        activation: ActivationDescriptor,
        y_desc: TensorDescriptor,
        y: Any,
        dy_desc: TensorDescriptor,
        dy: Any,
        x_desc: TensorDescriptor,
        x: Any,
        dx_desc: TensorDescriptor,
        dx: Any,
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Compute an activation's gradient. `dx` may be `dy`."""
        arrays = with_descriptors(y=(y_desc, y), dy=(dy_desc, dy), x=(x_desc, x), dx=(dx_desc, dx))
        require("activation", activation, ActivationDescriptor)
        check_same_shape(arrays)
        if garbles_gradient(activation.mode, activation.coef):
            raise UnsupportedError("cuDNN's ELU gradient is wrong unless coef is positive")
        self._run_blended(FORMS["backward"], [activation], arrays, alpha, beta, in_place=["dy"])

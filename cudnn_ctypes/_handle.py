"""A cuDNN handle, and the legacy calls on it."""

import ctypes
import functools
from collections.abc import Collection
from typing import Any

from cudnn_ctypes import _cuda, _library, raw
from cudnn_ctypes._arguments import choice, real
from cudnn_ctypes._calls import LegacyCall, Tensor
from cudnn_ctypes._descriptors import ActivationDescriptor, PoolingDescriptor, TensorDescriptor
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, StatusError, UnsupportedError
from cudnn_ctypes._hazards import pooling_overflows, softmax_garbles
from cudnn_ctypes._interop import READERS, Operand, decode
from cudnn_ctypes._modes import SOFTMAX_ALGORITHMS, SOFTMAX_MODES
from cudnn_ctypes._operands import check_alike, check_overlaps, check_writable, ordered
from cudnn_ctypes._resource import Resource

Tensors = dict[str, tuple[TensorDescriptor, Any]]


class Handle(Resource):
    """cuDNN's context for one device and one stream. One thread may use it at a time.

    Each method takes cuDNN's arguments in cuDNN's order, and sets its last tensor to
    `alpha * result + beta * output`. A buffer is any GPU array: either a packed one that is
    large enough for its descriptor (slice it for an offset), or the very view described.
    """

    def __init__(self, device: int | None = None, *, stream: Any = None) -> None:
        create = raw.cudnnCreate  # first, so that a missing library is named before a missing GPU
        self._device = _cuda.device(device)
        try:
            with self._device.active(), _cuda.outside_capture():
                super().__init__(create, functools.partial(_destroy, self._device))
        except StatusError as error:
            raise _library.explain_failed_create(error, self._device.ordinal) from None
        self._stream = 0
        self.stream = stream

    @property
    def device(self) -> int:
        return self._device.ordinal

    @property
    def stream(self) -> int:
        """The handle of the stream on which work runs. Assign any stream to change it."""
        return self._stream

    @stream.setter
    def stream(self, stream: Any) -> None:
        handle = _cuda.stream_handle(stream)
        if handle != self._stream:
            with self._device.active():
                raw.cudnnSetStream(self.pointer, handle)
        self._stream, self._stream_owner = handle, stream

    def _settings(self) -> dict[str, object]:
        return {"device": self.device, "stream": self.stream}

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
        tensors = _described(x=(x_desc, x), y=(y_desc, y))
        _require("activation", activation, ActivationDescriptor)
        _check_same("shape", tensors)
        self._run("cudnnActivationForward", (activation,), tensors, alpha, beta, in_place=["x"])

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
        tensors = _described(y=(y_desc, y), dy=(dy_desc, dy), x=(x_desc, x), dx=(dx_desc, dx))
        _require("activation", activation, ActivationDescriptor)
        _check_same("shape", tensors)
        if activation.mode == "elu" and (activation.coef or 0) <= 0:
            raise UnsupportedError("cuDNN's ELU gradient is wrong unless coef is positive")
        self._run("cudnnActivationBackward", (activation,), tensors, alpha, beta, in_place=["dy"])

    def pooling_forward(
        self,
        pooling: PoolingDescriptor,
        x_desc: TensorDescriptor,
        x: Any,
        y_desc: TensorDescriptor,
        y: Any,
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Pool `x`. `y` has the descriptor's `output_shape`, with or without ceil mode."""
        tensors = _described(x=(x_desc, x), y=(y_desc, y))
        _check_pooling(pooling, x_desc, y_desc, backward=False)
        self._run("cudnnPoolingForward", (pooling,), tensors, alpha, beta)

    def pooling_backward(
        self,
        pooling: PoolingDescriptor,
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
        """Compute a pooling's gradient."""
        tensors = _described(y=(y_desc, y), dy=(dy_desc, dy), x=(x_desc, x), dx=(dx_desc, dx))
        for pair in ("y", "dy"), ("x", "dx"):
            _check_same("shape", {name: tensors[name] for name in pair})
        _check_pooling(pooling, x_desc, y_desc, backward=True)
        self._run("cudnnPoolingBackward", (pooling,), tensors, alpha, beta)

    def softmax_forward(
        self,
        x_desc: TensorDescriptor,
        x: Any,
        y_desc: TensorDescriptor,
        y: Any,
        *,
        algorithm: str = "accurate",
        mode: str = "channel",
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Take the softmax over C, or with `mode="instance"` over all but N. `y` may be `x`."""
        tensors = _described(x=(x_desc, x), y=(y_desc, y))
        settings = _softmax_settings(algorithm, mode, tensors)
        self._run("cudnnSoftmaxForward", settings, tensors, alpha, beta, in_place=["x"])

    def softmax_backward(
        self,
        y_desc: TensorDescriptor,
        y: Any,
        dy_desc: TensorDescriptor,
        dy: Any,
        dx_desc: TensorDescriptor,
        dx: Any,
        *,
        algorithm: str = "accurate",
        mode: str = "channel",
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Compute a softmax's gradient. `dx` may be `dy`."""
        tensors = _described(y=(y_desc, y), dy=(dy_desc, dy), dx=(dx_desc, dx))
        settings = _softmax_settings(algorithm, mode, tensors)
        self._run("cudnnSoftmaxBackward", settings, tensors, alpha, beta, in_place=["dy"])

    def _run(
        self,
        function: str,
        settings: tuple[Resource | int, ...],
        tensors: Tensors,
        alpha: float,
        beta: float,
        in_place: Collection[str] = (),
    ) -> None:
        operands = {name: _operand(name, *tensor) for name, tensor in tensors.items()}
        check_alike(operands)
        check_writable(*list(operands.items())[-1])
        check_overlaps(operands, in_place)
        name, first = next(iter(operands.items()))
        if first.device != self.device:
            raise ArgumentError(f"{name} is on device {first.device}, the handle on {self.device}")
        arguments = tuple(Tensor(desc, i, 0) for i, (desc, _) in enumerate(tensors.values()))
        scalars = real("alpha", alpha, first.dtype), real("beta", beta, first.dtype)
        call = LegacyCall(function, settings, arguments, first.dtype, *scalars)
        launch = call.prepare(self, [operand.pointer for operand in operands.values()])
        if on_write := list(operands.values())[-1].source.on_write:
            on_write(list(tensors.values())[-1][1])
        with self._device.active(), ordered(list(operands.values()), self._stream):
            raw.check(function, launch())


def _destroy(device: _cuda.Device, pointer: ctypes.c_void_p) -> None:
    with device.active():
        raw.cudnnDestroy(pointer)


def _require(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"{name} must be a {kind.__name__}, not {value!r}")


def _described(**tensors: tuple[TensorDescriptor, Any]) -> Tensors:
    for name, (descriptor, _) in tensors.items():
        _require(f"{name}_desc", descriptor, TensorDescriptor)
    return tensors


def _check_same(setting: str, tensors: Tensors) -> None:
    found = {name: getattr(descriptor, setting) for name, (descriptor, _) in tensors.items()}
    if len(set(found.values())) > 1:
        raise ArgumentError(f"the descriptors must have the same {setting}, not {found}")


def _operand(name: str, descriptor: TensorDescriptor, array: Any) -> Operand:
    """Return the part of an array that a descriptor covers."""
    operand = decode(name, READERS[type(array)](array))
    view, dtype = descriptor._read()
    if operand.dtype != dtype:
        raise ArgumentTypeError(f"{name} is {operand.dtype}, but its descriptor says {dtype}")
    if not view.ascending:
        raise UnsupportedError(f"{name}_desc has negative strides: use the array functions")
    if operand.view.is_packed():
        if operand.view.size < view.span:
            raise ArgumentError(
                f"{name} has {operand.view.size} elements, but its descriptor needs {view.span}"
            )
    elif (operand.view.size, operand.view.steps) != (view.size, view.steps) or [
        n for n in operand.view.shape if n > 1
    ] != [n for n in view.shape if n > 1]:
        raise ArgumentError(
            f"{name} is a view of shape {operand.view.shape} and strides {operand.view.strides}, "
            f"but its descriptor says {view.shape} and {view.strides}"
        )
    return operand._replace(view=view._replace(offset=operand.view.offset))


def _check_pooling(
    pooling: PoolingDescriptor, x_desc: TensorDescriptor, y_desc: TensorDescriptor, backward: bool
) -> None:
    _require("pooling", pooling, PoolingDescriptor)
    x, y = x_desc.shape, y_desc.shape
    if y != pooling.output_shape(x_desc, ceil_mode=True) and y != pooling.output_shape(x_desc):
        raise ArgumentError(f"y has shape {y}, but pooling gives {pooling.output_shape(x_desc)}")
    if pooling_overflows(pooling.window, y, x if backward else y):
        raise UnsupportedError(
            f"with window {pooling.window} on {x}, cuDNN leaves output unwritten or kills the "
            "process: use pool or pool_backward, which divide the work"
        )


def _softmax_settings(algorithm: str, mode: str, tensors: Tensors) -> tuple[int, int]:
    _check_same("shape", tensors)
    views, dtypes = zip(*(descriptor._read() for descriptor, _ in tensors.values()), strict=True)
    if dtypes[0].kind == "i":
        raise ArgumentTypeError(
            "softmax needs a float dtype: in int8, every probability rounds to 0 or 1"
        )
    if softmax_garbles(views, mode):
        raise UnsupportedError(
            "cuDNN's softmax is wrong where its tensors differ in strides, have gaps only between "
            "their images, or are 5-D NHWC: use softmax or softmax_backward, which take any layouts"
        )
    return choice("algorithm", algorithm, SOFTMAX_ALGORITHMS), choice("mode", mode, SOFTMAX_MODES)

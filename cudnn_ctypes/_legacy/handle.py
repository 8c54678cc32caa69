"""A cuDNN handle, and what every operation's methods on it share."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DType, Ints
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.interop import Operand, decode
from cudnn_ctypes._device.launches import Launch
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._device.operands import check_outputs, check_overlaps, ordered, same_device
from cudnn_ctypes._device.readers import READERS
from cudnn_ctypes._device.tensors import Tensor, Tensors, same_dtype
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, StatusError, UnsupportedError
from cudnn_ctypes._install import loader
from cudnn_ctypes._legacy.calls import Argument, Blend, BlendedForm
from cudnn_ctypes._legacy.descriptors import TensorDescriptor
from cudnn_ctypes._legacy.resource import Resource


class ArrayDescriptor(Protocol):
    """A tensor's descriptor, or a filter's."""

    @property
    def shape(self) -> Ints: ...

    def _read(self) -> tuple[View, DType]: ...


Described = dict[str, tuple[ArrayDescriptor, Any]]  # by name, each array with its descriptor


class Launchable(Protocol):
    """A call with its descriptors or its plan made."""

    @property
    def function(self) -> str: ...

    @property
    def workspace(self) -> int: ...

    def prepare(self, handle: "BaseHandle") -> Launch:
        """Convert its arguments. It runs on whichever stream the handle has by then."""


class Call(Protocol):
    """One launch as data: a `LegacyCall`, a `GraphCall` or a `RepairCall`."""

    def build(self) -> Launchable:
        """Make what it needs on the active device."""


class BaseHandle(Resource):
    """cuDNN's context for one device and one stream. One thread may use it at a time."""

    def __init__(self, device: int | None = None, *, stream: Any = None) -> None:
        create = raw.cudnnCreate  # first, so that a missing library is named before a missing GPU
        self._device = cuda.device(device)
        try:
            with self._device.active(), cuda.outside_capture():
                super().__init__(create, functools.partial(_destroy, self._device))
        except StatusError as error:
            raise loader.explain_failed_create(error, self._device.ordinal) from None
        self._stream, self._c_stream = 0, ctypes.c_void_p()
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
        handle = cuda.stream_handle(stream)
        if handle != self._stream:
            with self._device.active():
                raw.cudnnSetStream(self.pointer, handle)
        self._stream = self._c_stream.value = handle
        self._stream_owner = stream

    def _settings(self) -> dict[str, object]:
        return {"device": self.device, "stream": self.stream}

    def _run(
        self,
        make_call: Callable[[Tensors], Call],
        arrays: Described,
        outputs: Sequence[str],
        in_place: Mapping[str, str],
    ) -> None:
        """Check a user's arrays, and run the call that is made for them."""
        operands = {name: _operand(name, *arrays[name], i) for i, name in enumerate(arrays)}
        call = make_call({name: Tensor(item.view, item.dtype) for name, item in operands.items()})
        if (device := same_device(operands)) != self.device:
            first = next(iter(arrays))
            raise ArgumentError(f"{first} is on device {device}, the handle on {self.device}")
        check_outputs(operands, outputs)
        check_overlaps(operands, outputs, in_place)
        for name in outputs:
            if on_write := operands[name].library.on_write:
                on_write([arrays[name][1]])
        with self._device.active(), ordered(list(operands.values()), self._stream):
            execute(call, self, [operand.base for operand in operands.values()])

    def _run_blended(
        self,
        form: BlendedForm,
        settings: Sequence[Argument],
        arrays: Described,
        alpha: float,
        beta: float,
        in_place: Sequence[str] = (),
    ) -> None:
        """Run a call of the common form, whose arrays are given in its order."""

        def make_call(tensors: Tensors) -> Call:
            blend = Blend.checked(alpha, beta, same_dtype(tensors))
            return form.call(
                settings, dict(zip(form.tensors, tensors.values(), strict=True)), blend
            )

        *_, output = arrays
        self._run(make_call, arrays, [output], dict.fromkeys(in_place, output))


def execute(call: Call, handle: BaseHandle, buffers: Sequence[int]) -> None:
    """Launch a call once, just as it is, on the active device."""
    launchable = call.build()
    workspace = Memory(launchable.workspace, handle._device, handle.stream, scratch=True)
    launch = launchable.prepare(handle)
    launch.check(launch.at([*buffers, workspace.address, 0])())


def _destroy(device: cuda.Device, pointer: ctypes.c_void_p) -> None:
    with device.active():
        raw.cudnnDestroy(pointer)


def require(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"{name} must be a {kind.__name__}, not {value!r}")


def with_descriptors(**arrays: tuple[TensorDescriptor, Any]) -> Described:
    for name, (descriptor, _) in arrays.items():
        require(f"{name}_desc", descriptor, TensorDescriptor)
    return dict(arrays)


def check_same_shape(arrays: Described, *names: str) -> None:
    found = {name: arrays[name][0].shape for name in names or arrays}
    if len(set(found.values())) > 1:
        raise ArgumentError(f"the descriptors must have the same shape, not {found}")


def _operand(name: str, descriptor: ArrayDescriptor, array: Any, buffer: int) -> Operand:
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
    return operand._replace(view=view._replace(offset=operand.view.offset, buffer=buffer))

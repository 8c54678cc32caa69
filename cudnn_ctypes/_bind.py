"""Checking and planning a call once, so that repeating it only launches."""

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from cudnn_ctypes import _activation, _cuda, _pooling, _softmax
from cudnn_ctypes._device_array import DeviceArray
from cudnn_ctypes._dispatch import (
    Layout,
    Request,
    checked,
    new_output,
    normalized,
    plans,
    replaced_inputs,
    works,
)
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._interop import READERS, Fingerprint, Operand, Source
from cudnn_ctypes._launch import launcher, thread_lease
from cudnn_ctypes._memory import when_idle
from cudnn_ctypes._operands import chosen_stream
from cudnn_ctypes._timing import fastest

_SETTLED = Source(byte_strides=False)
_OPERATIONS: dict[Callable[..., Any], Any] = {
    _activation.activation: _activation.FORWARD,
    _activation.activation_backward: _activation.BACKWARD,
    _pooling.pool: _pooling.FORWARD,
    _pooling.pool_backward: _pooling.BACKWARD,
    _softmax.softmax: _softmax.FORWARD,
    _softmax.softmax_backward: _softmax.BACKWARD,
}


def bind(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """Return `step`, where `step()` does `function(*args, **kwargs)` and returns its `out`.

    `function` is one of the six array functions. `bind` itself reads and writes none of the
    arrays. With no `engine`, it times those that meet the suite's error bound on scratch memory,
    and takes the fastest. `step` keeps the arrays alive, follows them to new memory, and raises
    if their layout has changed. With no `stream`, it follows their library's current stream.
    """
    if function not in _OPERATIONS:
        raise ArgumentTypeError(f"bind takes one of the six array functions, not {function!r}")
    try:
        signature = inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentTypeError(f"{function.__name__}: {error}") from None
    signature.apply_defaults()
    options, operation = signature.arguments, _OPERATIONS[function]
    arrays = [options.pop(name) for name in operation.names]
    stream = options.pop("stream")
    shared = [options.pop(name) for name in ("alpha", "beta", "engine")]
    request, types = normalized((operation, *shared, *options.values()))
    if arrays[-1] is None:
        arrays[-1] = new_output(request, types, arrays[:-1], stream)
    return _step(request, arrays, stream)


def _step(request: Request, arrays: Sequence[Any], stream: Any) -> Callable[[], Any]:
    def read() -> tuple[Fingerprint, ...]:
        return tuple([READERS[type(array)](array) for array in arrays])

    def examined(fingerprints: Sequence[Fingerprint]) -> tuple[list[Operand], Layout]:
        operands = checked(request, fingerprints)
        return operands, Layout.of(operands, replaced_inputs(fingerprints))

    operands, layout = examined(read())
    pairs = list(zip(arrays, operands, strict=True))
    device, lease = _cuda.device(layout.device), thread_lease(layout.device)
    # These keep the memory, even if an array is deleted while a kernel still reads it.
    capsules = [array.__dlpack__() for array, operand in pairs if operand.source.immutable]
    with device.active(), _cuda.outside_capture():
        plan = fastest(list(plans(works(request, layout, bound=True))), operands, lease)
        if capsules:
            _cuda.synchronize(0)  # from here on they are ready, and need no more ordering

    @functools.lru_cache(8)
    def launch_for(fingerprints: tuple[Fingerprint, ...]) -> Callable[[], Any]:
        items, found = examined(fingerprints)
        if found != layout:
            raise ArgumentError(
                "a bound array has changed its shape, strides, dtype, alignment or overlap"
            )
        handle = chosen_stream(items)[0] if stream is None else _cuda.stream_handle(stream)
        settled = [
            item._replace(stream=handle, source=_SETTLED) if item.source.immutable else item
            for item in items
        ]
        return launcher(plan, settled, handle, lease, arrays[-1])

    needs = [
        (array, operand.source.bytes_left, operand.base + operand.extent[1] - operand.pointer)
        for array, operand in pairs
        if operand.source.bytes_left
    ]
    changeable = [(READERS[type(a)], a) for a, operand in pairs if _can_change(a, operand)]
    last = [reader(array) for reader, array in changeable], launch_for(read())
    on_write = operands[-1].source.on_write

    def step() -> Any:
        nonlocal last
        for array, bytes_left, need in needs:
            if bytes_left(array) < need:
                raise ArgumentError("a bound array has lost its memory")
        seen, launch = last
        if changeable and seen != (now := [reader(array) for reader, array in changeable]):
            last = now, (launch := launch_for(read()))
        if on_write:
            on_write(arrays[-1])
        return launch()

    if capsules:
        weakref.finalize(step, _release, device, capsules).atexit = False
    return step


def _can_change(array: Any, operand: Operand) -> bool:
    """Whether a step must read an array again each time."""
    if isinstance(array, DeviceArray):
        return array._memory.in_graph  # reading it waits for the replays
    return not operand.source.immutable


def _release(device: _cuda.Device, capsules: list[object]) -> None:
    if not _cuda.forked:
        when_idle(device, capsules.clear)

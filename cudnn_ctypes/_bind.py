"""Checking and planning a call once, so that repeating it only launches."""

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any

from cudnn_ctypes import _activation, _cuda, _pooling, _softmax
from cudnn_ctypes._dispatch import checked, hashable, layout, new_output, plans, works
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._interop import READERS, Fingerprint, Source
from cudnn_ctypes._launch import launcher, thread_lease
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
    and takes the fastest. `step` keeps the arrays alive, and their memory must not move. With no
    `stream`, it follows their library's current stream.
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
    request = hashable((operation, *shared, *options.values()))
    if arrays[-1] is None:
        arrays[-1] = new_output(request, arrays[:-1], stream)

    def read() -> tuple[Fingerprint, ...]:
        return tuple([READERS[type(array)](array) for array in arrays])

    operands = checked(request, read())
    views, dtype, ordinal = layout(operands)
    device, lease = _cuda.device(ordinal), thread_lease(ordinal)
    has_immutable = any(operand.source.immutable for operand in operands)
    with device.active(), _cuda.outside_capture():
        plan = fastest(list(plans(works(request, views, dtype, bound=True))), operands, lease)
        if has_immutable:
            _cuda.synchronize(0)  # from here on they are ready, and need no more ordering

    def launch_for(fingerprints: tuple[Fingerprint, ...], *extras: Any) -> Callable[[], Any]:
        items = checked(request, fingerprints)
        if layout(items) != (views, dtype, ordinal):
            raise ArgumentError("a bound array has changed its shape, strides or alignment")
        handle = chosen_stream(items)[0] if stream is None else _cuda.stream_handle(stream)
        settled = [
            item._replace(stream=handle, source=_SETTLED) if item.source.immutable else item
            for item in items
        ]
        return launcher(plan, settled, handle, lease, arrays[-1], *extras)

    recent = functools.lru_cache(8)(launch_for)

    def step() -> Any:
        return recent(read())()

    sources = {operand.source for operand in operands if not operand.source.immutable}
    watched = [source.current_stream for source in sources if source.current_stream]
    result = step
    if len(watched) <= 1 and all(source.orders_memory for source in sources):
        # One question tells whether any array's stream has changed, so none need be read again.
        watch = watched[0](ordinal) if watched else None
        result = launch_for(read(), watch, step, plan.is_launch_bound)
    if has_immutable:
        weakref.finalize(result, _release, device, arrays).atexit = False
    return result


def _release(device: _cuda.Device, _arrays: object) -> None:
    """Hold the arrays until no kernel can still be reading them."""
    if not _cuda.forked:
        with device.active():
            _cuda.call("cuCtxSynchronize")

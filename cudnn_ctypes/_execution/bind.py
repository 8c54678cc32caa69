"""Checking and planning a call once, so that repeating it only launches."""

import functools
import inspect
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.array import DeviceArray
from cudnn_ctypes._device.interop import READERS, ArrayLibrary, Fingerprint, Operand
from cudnn_ctypes._device.memory import when_idle
from cudnn_ctypes._device.operands import check_outputs, check_overlaps, chosen_stream, same_device
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._execution.dispatch import completed, normalized
from cudnn_ctypes._execution.function import PUBLIC, ArrayFunction
from cudnn_ctypes._execution.launch import launcher
from cudnn_ctypes._execution.planning import Pairs, decoded, in_place_pairs, placed, plans
from cudnn_ctypes._execution.tasks import Plan
from cudnn_ctypes._execution.timing import fastest
from cudnn_ctypes._graph.calls import CACHED_PLANS
from cudnn_ctypes._legacy.leases import thread_lease

_SETTLED = ArrayLibrary(byte_strides=False)


def bind(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """Return `step`, where `step()` does `function(*args, **kwargs)` and returns its `out`.

    `function` is one of the array functions. `bind` itself reads and writes none of the
    arrays. With no `engine`, it times those that meet the suite's error bound on scratch memory,
    and takes the fastest; for a convolution, the fastest that is right on exact data.
    `step` keeps the arrays alive, follows them to new memory, and raises
    if their layout has changed. With no `stream`, it follows their library's current stream.
    """
    inner = PUBLIC.get(function) if inspect.isfunction(function) else None
    if inner is None:
        raise ArgumentTypeError(f"bind takes one of the array functions, not {function!r}")
    try:
        signature = inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentTypeError(f"{function.__name__}: {error}") from None
    signature.apply_defaults()
    inner, given = inner.called_with(signature.arguments)
    inputs = tuple(given.pop(name) for name in inner.inputs)
    outputs, stream = inner.unpacked(given.pop("out")), given.pop("stream")
    options, types = normalized(inner.options_type(**given))
    if any(output is None for output in outputs):
        outputs = completed(inner, options, types, inputs, outputs, stream)
    return _step(inner, options, types, inputs + outputs, stream, inner.returned(outputs))


@functools.lru_cache(CACHED_PLANS)
def _chosen(
    function: ArrayFunction[Any],
    options: Any,
    _types: Hashable,
    layouts: tuple[Operand, ...],
    in_place: Pairs,
) -> Plan:
    """The winner is kept: another race could go to an engine that gives other bits."""
    placement = placed(function, options, dict(zip(function.names, layouts, strict=True)), in_place)
    candidates = function.candidates(placement, options, bound=True)
    return fastest(list(plans(candidates)), layouts, thread_lease(layouts[0].device))


def _step(
    function: ArrayFunction[Any],
    options: Any,
    types: Hashable,
    arrays: Sequence[Any],
    stream: Any,
    result: Any,
) -> Callable[[], Any]:
    def read() -> tuple[Fingerprint, ...]:
        return tuple([READERS[type(array)](array) for array in arrays])

    first = read()
    operands, in_place = decoded(function, first), in_place_pairs(function, first)
    placed(function, options, operands, in_place)  # for its checks
    check_overlaps(operands, function.outputs, function.in_place)
    pairs, layout = list(zip(arrays, operands.values(), strict=True)), _layout(operands)
    device = cuda.device(same_device(operands))
    lease = thread_lease(device.ordinal)
    # These keep the memory, even if an array is deleted while a kernel still reads it.
    capsules = [array.__dlpack__() for array, operand in pairs if operand.library.immutable]
    with device.active(), cuda.outside_capture():
        plan = _chosen(function, options, types, layout, in_place)
        if capsules:
            cuda.synchronize(0)  # from here on they are ready, and need no more ordering

    @functools.lru_cache(8)
    def launch_for(fingerprints: tuple[Fingerprint, ...]) -> Callable[[], Any]:
        found = decoded(function, fingerprints)
        if (_layout(found), in_place_pairs(function, fingerprints)) != (layout, in_place):
            raise ArgumentError(
                "a bound array has changed its shape, strides, dtype, alignment or overlap"
            )
        check_outputs(found, function.outputs)
        check_overlaps(found, function.outputs, function.in_place)
        items = list(found.values())
        handle, owner = _stream_and_owner(stream, items, arrays)
        settled = [
            item._replace(stream=handle, library=_SETTLED) if item.library.immutable else item
            for item in items
        ]
        return launcher(plan, settled, handle, lease, result, owner)

    needs = [
        (array, operand.library.bytes_left, operand.base + operand.extent[1] - operand.pointer)
        for array, operand in pairs
        if operand.library.bytes_left
    ]
    changeable = [(READERS[type(a)], a) for a, operand in pairs if _can_change(a, operand)]
    last = [reader(array) for reader, array in changeable], launch_for(first)
    outputs = pairs[len(function.inputs) :]
    hooks = [(item.library.on_write, array) for array, item in outputs if item.library.on_write]

    if not (needs or changeable or hooks or capsules):
        vars(last[1])["kept"] = arrays, stream  # alive, with no call in between
        return last[1]

    watch, *others = {operand.library.watch for operand in operands.values()}
    is_unchanged: Callable[[], bool] = bool  # false, until a step has checked each array

    def step() -> Any:
        nonlocal last, is_unchanged
        if is_unchanged():
            return last[1]()
        for array, bytes_left, need in needs:
            if bytes_left(array) < need:
                raise ArgumentError("a bound array has lost its memory")
        seen, launch = last
        if changeable and seen != (now := [reader(array) for reader, array in changeable]):
            last = now, (launch := launch_for(read()))
        for on_write, array in hooks:
            on_write(array)
        if watch and not others:
            is_unchanged = watch(arrays, arrays[len(function.inputs) :])
        return launch()

    if capsules:
        weakref.finalize(step, _release, device, capsules).atexit = False
    return step


def _stream_and_owner(
    stream: Any, operands: Sequence[Operand], arrays: Sequence[Any]
) -> tuple[int, object]:
    """The stream to run on, and an object that keeps it alive, or None if there is no such."""
    handle, index = (
        chosen_stream(operands) if stream is None else (cuda.stream_handle(stream), None)
    )
    owner = stream if index is None else operands[index].library.stream_owner(arrays[index])
    if not handle:
        return handle, "the default stream lasts"
    return handle, None if hasattr(owner, "__int__") or "External" in type(
        owner
    ).__name__ else owner


def _layout(operands: Mapping[str, Operand]) -> tuple[Operand, ...]:
    """The operands, with nothing of where their memory is or whose."""
    nowhere: dict[str, Any] = {"base": 0, "stream": 0, "readonly": False, "library": _SETTLED}
    return tuple(operand._replace(**nowhere) for operand in operands.values())


def _can_change(array: Any, operand: Operand) -> bool:
    """Whether a step must read an array again each time."""
    if isinstance(array, DeviceArray):
        return array._memory.in_graph  # reading it waits for the replays
    return not operand.library.immutable


def _release(device: cuda.Device, capsules: list[object]) -> None:
    if not cuda.forked:
        when_idle(device, capsules.clear)

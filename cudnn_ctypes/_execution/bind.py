"""Checking and planning a call once, so that repeating it only launches."""

import functools
import inspect
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.interop import ArrayLibrary, Fingerprint, Operand
from cudnn_ctypes._device.memory import when_idle
from cudnn_ctypes._device.operands import check_outputs, check_overlaps, chosen_stream, same_device
from cudnn_ctypes._device.readers import READERS
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._execution.function import PUBLIC, ArrayFunction
from cudnn_ctypes._execution.launch import launcher
from cudnn_ctypes._execution.options import normalized
from cudnn_ctypes._execution.outputs import new_outputs
from cudnn_ctypes._execution.planning import Pairs, decoded, in_place_pairs, placed, plans
from cudnn_ctypes._execution.tasks import Plan
from cudnn_ctypes._execution.timing import fastest
from cudnn_ctypes._execution.watching import can_change, watching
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
    arrays = [*inputs, *outputs]
    present = decoded(inner, _read(arrays))
    handle = None if stream is None else cuda.stream_handle(stream)
    for name, new in new_outputs(inner, options, present, handle).items():
        arrays[inner.names.index(name)], _ = new.allocate_as(new.operand.view)(arrays, stream)
    return _step(inner, options, types, arrays, stream, inner.returned(arrays[len(inputs) :]))


def _read(arrays: Sequence[Any]) -> tuple[Fingerprint, ...]:
    return tuple([READERS[type(array)](array) for array in arrays])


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
    operands = decoded(function, first := _read(arrays))
    in_place = in_place_pairs(function, [at for at, _ in first])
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
        found, addresses = decoded(function, fingerprints), [at for at, _ in fingerprints]
        if (_layout(found), in_place_pairs(function, addresses)) != (layout, in_place):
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
        return functools.partial(launcher(plan, settled, handle, lease, result, owner), addresses)

    launch = launch_for(first)
    if not any(map(can_change, arrays)):
        vars(launch)["kept"] = arrays, stream  # alive, with no call in between
        return launch
    step = watching(pairs, len(function.inputs), first, launch_for)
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
    is_borrowed = hasattr(owner, "__int__") or "External" in type(owner).__name__
    return handle, None if is_borrowed else owner


def _layout(operands: Mapping[str, Operand]) -> tuple[Operand, ...]:
    """The operands, with nothing of where their memory is or whose."""
    nowhere: dict[str, Any] = {"base": 0, "stream": 0, "readonly": False, "library": _SETTLED}
    return tuple(operand._replace(**nowhere) for operand in operands.values())


def _release(device: cuda.Device, capsules: list[object]) -> None:
    if not cuda.forked:
        when_idle(device, capsules.clear)

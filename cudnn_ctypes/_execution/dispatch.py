"""A one-shot call: reading its arrays, allocating its outputs, and caching its launch."""

import functools
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from cudnn_ctypes._arguments import DType
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.array import DeviceArray, array_over
from cudnn_ctypes._device.interop import READERS, Fingerprint, Operand
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._device.operands import check_overlaps, chosen_stream
from cudnn_ctypes._device.tensors import ALIGNMENT
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._execution.function import ArrayFunction
from cudnn_ctypes._execution.launch import launcher
from cudnn_ctypes._execution.planning import Pairs, decoded, in_place_pairs, placed, plans, results
from cudnn_ctypes._execution.tasks import Plan
from cudnn_ctypes._graph.calls import CACHED_PLANS
from cudnn_ctypes._legacy.leases import thread_lease

CACHED_LAUNCHES = 1024  # in each thread

_SIMPLE_TYPES = frozenset({int, float, bool, str, type(None)})
_Hooks = tuple[tuple[int, Callable[[Any], object]], ...]


class _ThreadLaunches(threading.local):
    def __init__(self) -> None:
        self.launches: dict[tuple[Any, ...], tuple[Callable[[], object], _Hooks]] = {}


_thread = _ThreadLaunches()


def dispatch(
    function: ArrayFunction[Any],
    options: Any,
    inputs: tuple[Any, ...],
    outputs: tuple[Any, ...],
    stream: Any,
) -> tuple[Any, ...]:
    """Run a call, and return its outputs. Those that are None are allocated.

    A launch is cached under all that it depends on, addresses too, so a hit needs no checks.
    """
    types: tuple[type, ...] = (*map(type, options),)
    if not _SIMPLE_TYPES.issuperset(types):
        options, types = normalized(options)
    given = outputs
    for output in given:
        if output is None:
            outputs = completed(function, options, types, inputs, given, stream)
            break
    handle = None if stream is None else cuda.stream_handle(stream)
    key: tuple[Any, ...] = (function, options, types, handle)
    for array in inputs + outputs:
        key += (READERS[type(array)](array),)
    found = _thread.launches.get(key)
    if found is None:
        found = _new_launch(*key)
        if len(_thread.launches) >= CACHED_LAUNCHES:
            _thread.launches.clear()
        _thread.launches[key] = found
    launch, hooks = found
    for index, on_write in hooks:
        if given[index] is not None:
            on_write(given[index])
    launch()
    return outputs


def normalized(options: Any) -> tuple[Any, tuple[type, ...]]:
    """Return the options with only plain values and tuples of them, and also their types.

    Caches need both, because 2.0 equals 2 and is no window.
    """
    if not _SIMPLE_TYPES.issuperset(types := _types(options)):
        options = options._make(map(_plain, options))
        types = _types(options)
    return options, types


def _types(options: tuple[Any, ...]) -> tuple[type, ...]:
    found: tuple[type, ...] = ()
    for item in options:
        found += _types(item) if type(item) is tuple else (type(item),)
    return found


def _plain(option: Any) -> Any:
    if hasattr(option, "tolist"):  # an array or a scalar of any library
        option = option.tolist()
    if isinstance(option, tuple | list | Iterator):
        return tuple(map(_plain, option))
    if not isinstance(option, Hashable):
        raise ArgumentTypeError(f"options must be numbers, text or sequences, not {option!r}")
    return option


class _Template(NamedTuple):
    """A checked and planned call, but for its addresses."""

    plan: Plan
    operands: list[Operand]
    extents: list[tuple[int, int]]
    stream: int
    hooks: _Hooks  # the outputs whose libraries want to hear of a write


@functools.lru_cache(CACHED_PLANS)
def _template(
    function: ArrayFunction[Any],
    options: Any,
    _types: Hashable,
    fingerprints: tuple[Fingerprint, ...],
    in_place: Pairs,
) -> _Template:
    operands = decoded(function, fingerprints)
    placement, items = placed(function, options, operands, in_place), list(operands.values())
    with cuda.device(items[0].device).active():
        first = next(plans(function.candidates(placement, options, bound=False)))
    libraries = enumerate(operands[name].library for name in function.outputs)
    hooks = tuple((index, library.on_write) for index, library in libraries if library.on_write)
    return _Template(first, items, [item.extent for item in items], chosen_stream(items)[0], hooks)


def _new_launch(
    function: ArrayFunction[Any],
    options: Any,
    types: Hashable,
    stream: int | None,
    *fingerprints: Fingerprint,
) -> tuple[Callable[[], object], _Hooks]:
    placeless = tuple([(f[0] % ALIGNMENT, *f[1:]) for f in fingerprints])
    in_place = in_place_pairs(function, fingerprints)
    template = _template(function, options, types, placeless, in_place)
    bases = [fingerprint[0] - fingerprint[0] % ALIGNMENT for fingerprint in fingerprints]
    operands = [Operand(base, *o[1:]) for base, o in zip(bases, template.operands, strict=True)]
    if _may_overlap(bases, template.extents, len(function.inputs)):
        named = dict(zip(function.names, operands, strict=True))
        check_overlaps(named, function.outputs, function.in_place)
    stream = template.stream if stream is None else stream
    lease = thread_lease(operands[0].device)
    return launcher(template.plan, operands, stream, lease), template.hooks


def _may_overlap(bases: Sequence[int], extents: Sequence[tuple[int, int]], inputs: int) -> bool:
    """Whether an output's range of addresses meets that of any array before it."""
    for index in range(inputs, len(bases)):
        start, stop = bases[index] + extents[index][0], bases[index] + extents[index][1]
        for base, (low, high) in zip(bases[:index], extents, strict=False):
            if base + low < stop and start < base + high:
                return True
    return False


def completed(
    function: ArrayFunction[Any],
    options: Any,
    types: Hashable,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    stream: Any,
) -> tuple[Any, ...]:
    """Allocate the outputs that are None: in an input's library, or on the call's stream."""
    fingerprints = tuple([(0, *READERS[type(array)](array)[1:]) for array in inputs])
    layouts, allocate = _new_outputs(function, options, types, fingerprints)
    arrays = list(outputs)
    for index, (view, dtype, refusal) in enumerate(layouts):
        if arrays[index] is None:
            if refusal:
                raise ArgumentError(refusal)
            arrays[index] = allocate(inputs, view, dtype, stream)
    return tuple(arrays)


@functools.lru_cache(CACHED_LAUNCHES)
def _new_outputs(
    function: ArrayFunction[Any],
    options: Any,
    _types: Hashable,
    fingerprints: tuple[Fingerprint, ...],
) -> tuple[list[tuple[View, DType, str | None]], Callable[..., Any]]:
    """Each output's layout and any reason why it cannot be new, and a way to allocate them."""
    operands = decoded(function, fingerprints)
    refusals = {
        name: f"{option} uses the old contents of {name}, so it needs out="
        for name, option in function.updated(options).items()
    }
    tensors = results(function, options, operands)
    layouts = [(*tensors[name], refusals.get(name)) for name in function.outputs]
    return layouts, _allocator(list(operands.values()))


def _allocator(operands: Sequence[Operand]) -> Callable[..., Any]:
    for index, operand in enumerate(operands):
        if allocate := operand.library.allocate:
            return lambda inputs, view, dtype, _: allocate(inputs[index], view, dtype)
    device, (handle, owner) = cuda.device(operands[0].device), chosen_stream(operands)

    def allocate_own(inputs: Sequence[Any], view: View, dtype: DType, stream: Any) -> DeviceArray:
        on = handle if stream is None else cuda.stream_handle(stream)
        if stream is None and owner is not None:
            stream = operands[owner].library.stream_owner(inputs[owner])
        return array_over(Memory(view.size * dtype.itemsize, device, on, stream), view, dtype)

    return allocate_own

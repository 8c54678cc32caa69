"""What the array functions share: reading arrays, checking them, and caching their launches."""

import functools
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from cudnn_ctypes import _cuda
from cudnn_ctypes._arguments import DType, Ints, real
from cudnn_ctypes._device_array import DeviceArray
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, StatusError, UnsupportedError
from cudnn_ctypes._interop import ALIGNMENT, READERS, Fingerprint, Operand, decode
from cudnn_ctypes._launch import launcher, thread_lease
from cudnn_ctypes._memory import Memory
from cudnn_ctypes._operands import check_alike, check_overlaps, check_writable, chosen_stream
from cudnn_ctypes._views import View
from cudnn_ctypes._work import Plan, Work, plan

CACHED_PLANS = 256
CACHED_LAUNCHES = 1024  # in each thread

# The operation, alpha, beta and the engine, and then the operation's own options.
Request = tuple[Any, ...]
_SIMPLE_TYPES = frozenset({int, float, bool, str, type(None)})


class Job(NamedTuple):
    """An operation's answer to its checked options and inputs."""

    shape: Ints  # of the output
    order: Ints  # of a new output's axes in memory
    # Given the engine, whether this is for `bind`, and Work's common fields: the ways to do it.
    works: Callable[..., Iterator[Work]]


class Operation:
    """An array function's inputs, those that `out` may replace, and its planner."""

    def __init__(
        self, inputs: Sequence[str], in_place: Collection[str], job: Callable[..., Job]
    ) -> None:
        self.names = (*inputs, "out")
        self.in_place = in_place
        self.job = job


class _ThreadLaunches(threading.local):
    def __init__(self) -> None:
        self.launches: dict[tuple[Any, ...], Callable[[], object]] = {}


_thread = _ThreadLaunches()


def dispatch(request: Request, arrays: tuple[Any, ...], stream: Any) -> Any:
    """Run a request. The last of `arrays` is `out`, or None.

    A launch is cached under all that it depends on, addresses too, so a hit needs no checks.
    """
    request, types = normalized(request)
    is_new = arrays[-1] is None
    if is_new:
        arrays = (*arrays[:-1], new_output(request, types, arrays[:-1], stream))
    key: tuple[Any, ...] = (request, types, None if stream is None else _cuda.stream_handle(stream))
    for array in arrays:
        key += (READERS[type(array)](array),)
    launch = _thread.launches.get(key)
    if launch is None:
        launch = _new_launch(*key)
        if len(_thread.launches) >= CACHED_LAUNCHES:
            _thread.launches.clear()
        _thread.launches[key] = launch
    if not is_new and (on_write := key[-1][-1].on_write):
        on_write(arrays[-1])
    launch()
    return arrays[-1]


def normalized(request: Request) -> tuple[Request, Hashable]:
    """Return the request with only plain values and tuples of them, and also their types.

    Caches need both, because 2.0 equals 2 and is no window.
    """
    types = tuple(map(type, request[1:]))
    if _SIMPLE_TYPES.issuperset(types):
        return request, types
    options = [item if type(item) in _SIMPLE_TYPES else _plain(item) for item in request[1:]]
    kinds: list[object] = [
        tuple(map(type, item)) if type(item) is tuple else type(item) for item in options
    ]
    return (request[0], *options), tuple(kinds)


def _plain(option: Any) -> Any:
    if hasattr(option, "tolist"):  # an array or a scalar of any library
        option = option.tolist()
    if isinstance(option, tuple | list | Iterator):
        return tuple([item if type(item) in _SIMPLE_TYPES else _plain(item) for item in option])
    if not isinstance(option, Hashable):
        raise ArgumentTypeError(f"options must be numbers, text or sequences, not {option!r}")
    return option


def checked(
    request: Request, fingerprints: Sequence[Fingerprint], overlaps: bool = True
) -> list[Operand]:
    """Decode the inputs, and the output if it is there, and check them against each other."""
    operation: Operation = request[0]
    named = zip(operation.names, fingerprints, strict=False)
    operands = {name: decode(name, item, index) for index, (name, item) in enumerate(named)}
    check_alike(operands)
    if "out" in operands:
        check_writable("out", operands["out"])
        if overlaps:
            check_overlaps(operands, operation.in_place)
    return list(operands.values())


class Layout(NamedTuple):
    """All that a plan depends on, besides the request."""

    views: tuple[View, ...]
    dtype: DType
    device: int
    in_place_of: Ints

    @staticmethod
    def of(operands: Sequence[Operand], in_place_of: Ints = ()) -> "Layout":
        views = tuple(operand.view for operand in operands)
        return Layout(views, operands[0].dtype, operands[0].device, in_place_of)


def replaced_inputs(fingerprints: Sequence[Fingerprint]) -> Ints:
    """The inputs that start where the output does."""
    *inputs, out = fingerprints
    return tuple([index for index, item in enumerate(inputs) if item[0] == out[0]])


def works(request: Request, layout: Layout, bound: bool) -> Iterator[Work]:
    """The ways to carry out a request, the default one first."""
    operation, alpha, beta, engine, *options = request
    views, dtype, _, in_place_of = layout
    if engine not in (None, "legacy", "graph"):
        raise ArgumentError(f"engine must be 'legacy', 'graph' or None, not {engine!r}")
    job: Job = operation.job(views[:-1], dtype, *options)
    if views[-1].shape != job.shape:
        raise ArgumentError(f"out has shape {views[-1].shape}, but the result has {job.shape}")
    return job.works(
        engine,
        bound,
        views=views,
        dtype=dtype,
        alpha=real("alpha", alpha, dtype),
        beta=real("beta", beta, dtype),
        in_place_of=in_place_of,
        is_repaired=engine is None,
    )


class _Template(NamedTuple):
    """A checked and planned call, but for its addresses."""

    plan: Plan
    operands: list[Operand]
    extents: list[tuple[int, int]]
    stream: int


@functools.lru_cache(CACHED_PLANS)
def _template(
    request: Request, _types: Hashable, fingerprints: tuple[Fingerprint, ...], in_place_of: Ints
) -> _Template:
    operands = checked(request, fingerprints, overlaps=False)
    layout = Layout.of(operands, in_place_of)
    with _cuda.device(layout.device).active():
        first = next(plans(works(request, layout, bound=False)))
    extents = [operand.extent for operand in operands]
    return _Template(first, operands, extents, chosen_stream(operands)[0])


def _new_launch(
    request: Request, types: Hashable, stream: int | None, *fingerprints: Fingerprint
) -> Callable[[], object]:
    placeless = tuple([(f[0] % ALIGNMENT, *f[1:]) for f in fingerprints])
    template = _template(request, types, placeless, replaced_inputs(fingerprints))
    bases = [fingerprint[0] - fingerprint[0] % ALIGNMENT for fingerprint in fingerprints]
    operands = [Operand(base, *o[1:]) for base, o in zip(bases, template.operands, strict=True)]
    start, stop = bases[-1] + template.extents[-1][0], bases[-1] + template.extents[-1][1]
    for base, (low, high) in zip(bases[:-1], template.extents, strict=False):
        if base + low < stop and start < base + high:
            check_overlaps(dict(zip(request[0].names, operands, strict=True)), request[0].in_place)
            break
    stream = template.stream if stream is None else stream
    return launcher(template.plan, operands, stream, thread_lease(operands[0].device))


def plans(ways: Iterator[Work]) -> Iterator[Plan]:
    """Plan each way for which cuDNN has an engine, or say why there is none."""
    found, failures = False, []
    for work in ways:
        if not (work.last_resort and found):
            try:
                yield plan(work)
                found = True
            except (UnsupportedError, StatusError) as error:
                failures.append(error.with_traceback(None))
    if not found:
        raise failures.pop()


def new_output(request: Request, types: Hashable, inputs: Sequence[Any], stream: Any) -> Any:
    """Allocate a request's result: in an input's library, or on the stream that will compute it."""
    fingerprints = tuple([(0, *READERS[type(array)](array)[1:]) for array in inputs])
    view, dtype, device, handle, index = _output_layout(request, types, fingerprints)
    for array, fingerprint in zip(inputs, fingerprints, strict=True):
        if allocate := fingerprint[-1].allocate:
            return allocate(array, view)
    if stream is not None:
        handle = _cuda.stream_handle(stream)
    elif index is not None:
        stream = fingerprints[index][-1].stream_owner(inputs[index])
    memory = Memory(view.size * dtype.itemsize, device, handle, stream)
    return DeviceArray._over(memory, view, dtype)


@functools.lru_cache(CACHED_LAUNCHES)
def _output_layout(
    request: Request, _types: Hashable, fingerprints: tuple[Fingerprint, ...]
) -> tuple[View, DType, _cuda.Device, int, int | None]:
    operation, _, beta, _, *options = request
    operands = checked(request, fingerprints)
    views, dtype, device, _ = Layout.of(operands)
    if real("beta", beta):
        raise ArgumentError("beta blends with the old contents of out, so it needs out=")
    job = operation.job(views, dtype, *options)
    return View.packed(job.shape, job.order), dtype, _cuda.device(device), *chosen_stream(operands)


def same_shape(**views: View) -> Ints:
    shapes = {name: view.shape for name, view in views.items()}
    if len(set(shapes.values())) > 1:
        raise ArgumentError(f"the shapes must be equal, but are {shapes}")
    return next(iter(shapes.values()))

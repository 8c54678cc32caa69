"""A one-shot call: finding what was prepared for its layouts, and launching at its addresses."""

import threading
from collections.abc import Hashable
from marshal import dumps
from typing import Any

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.readers import READERS
from cudnn_ctypes._execution.function import ArrayFunction
from cudnn_ctypes._execution.options import are_simple, normalized
from cudnn_ctypes._execution.routes import Route, new_route, shared_view
from cudnn_ctypes._execution.shortcuts import Shortcut, shortcut

CACHED_ROUTES = 1024  # in each thread
MOST_SHORTCUTS = 4  # that one call tries. Any further layouts go by their routes.
# A route gets a shortcut after so many calls that found none. Making one costs about what 16 save.
SHORTCUT_AFTER = frozenset({16, 64, 256, 1024})
_BY_VALUE = 2  # the last format of marshal that does not tell equal objects apart


class _Thread(threading.local):
    def __init__(self) -> None:
        self.routes: dict[Hashable, Route] = {}
        # By the first array's type, and then by the call and that array's shape.
        self.shortcuts: dict[type, dict[Hashable, list[Shortcut]]] = {}

    def clear(self) -> None:
        self.routes.clear()
        self.shortcuts.clear()


_thread = _Thread()


def dispatch(
    function: ArrayFunction[Any], options: tuple[Any, ...], arrays: list[Any], stream: Any
) -> list[Any]:
    """Run a call on its inputs and outputs, and return that list. New outputs replace each None.

    `options` has the fields of the function's `options_type`. This is every call's hot path.
    """
    try:
        spelling = dumps(options, _BY_VALUE)  # the quickest key that has every type in it
    except ValueError:
        spelling = None
    handle, first = None if stream is None else cuda.stream_handle(stream), arrays[0]
    if shortcuts := _thread.shortcuts.get(type(first)):
        for attempt in shortcuts.get((function, spelling, handle, first.shape), ()):
            if attempt(arrays, stream):
                return arrays
    return _by_route(options, [function, spelling, handle], arrays, stream)


def _by_route(
    options: tuple[Any, ...], key: list[Any], arrays: list[Any], stream: Any
) -> list[Any]:
    """A route is cached under all that its checks depend on, but for overlaps."""
    addresses = []
    for array in arrays:
        address, layout = READERS[type(array)](array)
        key.append(layout)
        addresses.append(address)
    # If a spelling is ambiguous, `_route` uses another key. Such calls miss here: no shortcut.
    cached = _thread.routes.get(tuple(key))
    route = cached or _route(options, *key)
    for index, allocate in route.allocations:
        arrays[index], addresses[index] = allocate(arrays, stream)
    overlaps: tuple[int, ...] = ()
    for first, second, low, high in route.neighbours:
        if low < (distance := addresses[first] - addresses[second]) < high:
            overlaps += first, second, distance
    addresses.append(route.length)
    run = route.runs.get(overlaps) or route.add_run(overlaps, addresses, key[3:])
    for on_write, index in route.hooks:
        on_write((arrays[index],))
    run(addresses)
    if cached:
        route.repeats += 1
        if route.repeats in SHORTCUT_AFTER:
            _keep(shortcut(route, run, arrays, addresses, key[3:]), key[:3], arrays[0])
    return arrays


def _keep(new: Shortcut | None, call: list[Any], first: Any) -> None:
    if new:
        shortcuts, hint = _thread.shortcuts.setdefault(type(first), {}), (*call, first.shape)
        shortcuts[hint] = [new, *shortcuts.get(hint, ())][:MOST_SHORTCUTS]


def _route(
    given: tuple[Any, ...],
    function: ArrayFunction[Any],
    spelling: Hashable,
    stream: int | None,
    *layouts: Any,
) -> Route:
    routes = _thread.routes
    if spelling is None or not are_simple(given):  # marshal writes NumPy's scalars as bare bytes
        spelling = normalized(function.options_type(*given))
        given = spelling[0]
        if route := routes.get((function, spelling, stream, *layouts)):
            return route
    if len(routes) >= CACHED_ROUTES - 1:
        _thread.clear()
    view = shared_view(layouts) if function.is_elementwise else None
    # One route is also kept with no shapes and strides in its key, as a model for other shapes.
    any_shape = function, spelling, stream, *[layout[2:] for layout in layouts]
    if view and (model := routes.get(any_shape)) and model.request.flat_runs:
        route = model.for_view(view)
    else:
        options, types = normalized(function.options_type(*given))
        route = new_route(function, options, types, layouts, stream, view.size if view else 0)
        if view:
            routes[any_shape] = route
    routes[function, spelling, stream, *layouts] = route
    return route

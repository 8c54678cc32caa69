"""Straight-line code that repeats a one-shot call on other arrays of the same layouts.

Reading each array into a key, and looping over a route's lists, takes longer than cuDNN's launch.
A shortcut only tests that nothing but the addresses differs. For `activation(x, "relu", out=y)`
on PyTorch's tensors, it comes to this:

    x0, x1, = arrays
    if not (type(x0) is Tensor and ... and guard(x0, x1) == True): return False
    at0 = data_ptr(x0)
    at1 = data_ptr(x1)
    if not (at0 % 16 == 0 and at1 % 16 == 0 and not -1440 < at1 - at0 < 1440): return False
    on_write((x1,))
    run([at0, at1, 360])
    return True
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from cudnn_ctypes._device.interop import ABSENT, ArrayLibrary, Glance, Layout
from cudnn_ctypes._device.tensors import ALIGNMENT
from cudnn_ctypes._execution.launch import Run
from cudnn_ctypes._execution.routes import Route

# Given a call's arrays and its `stream` argument, it does all of the call, or none and says so.
Shortcut: TypeAlias = Callable[[list[Any], Any], bool]


class _Values(list[object]):
    """What the code refers to. These stay out of its text, which many shortcuts then share."""

    def name(self, value: object) -> str:
        self.append(value)
        return f"value{len(self)}"


def shortcut(
    route: Route, run: Run, arrays: Sequence[Any], addresses: list[int], layouts: Sequence[Layout]
) -> Shortcut | None:
    """For calls like one that has just run. None if its arrays cannot be told at a glance."""
    libraries = {index: layout[-1] for index, layout in enumerate(layouts) if layout is not ABSENT}
    given = [array if index in libraries else None for index, array in enumerate(arrays)]
    if not (glances := _glances(given, libraries)):
        return None
    values, indices = _Values(), range(len(arrays))
    name = values.name
    lines = [
        f"{''.join(f'x{i}, ' for i in indices)}= arrays",
        _unless(_laid_out_alike(given, glances, values)),
        *(f"at{i} = {name(library.address)}(x{i})" for i, library in libraries.items()),
        _unless(_placed_alike(route, {i: addresses[i] for i in libraries}, values)),
        *(f"arrays[{i}], at{i} = {name(new)}(arrays, stream)" for i, new in route.allocations),
        *(f"{name(on_write)}((x{i},))" for on_write, i in route.hooks),
        f"{name(run)}([{''.join(f'at{i}, ' for i in indices)}{name(route.length)}])",
        "return True",
    ]
    return _maker(tuple(lines), len(values))(*values)


def _glances(arrays: Sequence[Any], libraries: dict[int, ArrayLibrary]) -> list[Glance]:
    glances = []
    for library in dict.fromkeys(libraries.values()):
        distinct = {id(arrays[i]): arrays[i] for i in libraries if libraries[i] is library}
        if not (found := library.glances(list(distinct.values()))):
            return []
        glances += found
    return glances


def _laid_out_alike(arrays: Sequence[Any], glances: list[Glance], values: _Values) -> Iterator[str]:
    variables: dict[int, str] = {}
    for index, array in enumerate(arrays):
        if array is None or id(array) in variables:
            yield f"x{index} is {variables.get(id(array))}"
        else:
            variables[id(array)] = f"x{index}"
            yield f"type(x{index}) is {values.name(type(array))}"
    for glance in glances:
        arguments = ", ".join(variables.get(id(item)) or values.name(item) for item in glance.args)
        yield f"{values.name(glance.func)}({arguments}) == {values.name(glance())}"


def _placed_alike(route: Route, addresses: dict[int, int], values: _Values) -> Iterator[str]:
    for index, address in addresses.items():
        yield f"at{index} % {ALIGNMENT} == {values.name(address % ALIGNMENT)}"
    for first, second, low, high in route.neighbours:
        if low < (distance := addresses[first] - addresses[second]) < high:
            yield f"at{first} - at{second} == {values.name(distance)}"
        else:
            yield f"not {values.name(low)} < at{first} - at{second} < {values.name(high)}"


def _unless(conditions: Iterator[str]) -> str:
    return f"if not ({' and '.join(conditions)}): return False"


@functools.lru_cache(256)
def _maker(lines: tuple[str, ...], values: int) -> Callable[..., Shortcut]:
    parameters = ", ".join(f"value{number + 1}" for number in range(values))
    body = "".join(f"\n        {line}" for line in lines)
    text = f"def make({parameters}):\n    def shortcut(arrays, stream):{body}\n    return shortcut"
    names: dict[str, Callable[..., Shortcut]] = {}
    exec(compile(text, "<cudnn_ctypes shortcut>", "exec"), names)
    return names["make"]

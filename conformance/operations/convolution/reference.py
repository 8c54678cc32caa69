"""The sums of a convolution, as matrix products of its windows. The channels come last here."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from conformance.cases.case import Case
from conformance.cases.numerics import Array
from conformance.cases.shapes import Box, boxes
from conformance.operations.convolution import geometry
from conformance.operations.convolution.geometry import BACKWARD_DATA, BACKWARD_FILTER, FORWARD

PATCH_ELEMENTS = 2**20  # in one box, unless a large filter or window needs more to pay off
_MOST_PATCH_ELEMENTS = 2**24

Load = Callable[[Array], Array]  # gives a part of an input, channels last, to compute with


def output_boxes(case: Case) -> Iterator[Box]:
    """Boxes of the output. Each has all of its channels."""
    if case.direction == BACKWARD_FILTER:
        return iter([tuple(slice(0, n) for n in geometry.shapes(case)["w"])])
    return _boxes(case, "y" if case.direction == FORWARD else "x")


def _boxes(case: Case, part: str) -> Iterator[Box]:
    images, channels, *plane = geometry.shapes(case)[part]
    count, least = _windows_a_box(case), None
    if part == "x":  # its boxes share windows at their edges, so they must be several long
        count = min(count * math.prod(case["stride"] or ()), _MOST_PATCH_ELEMENTS // channels + 1)
        least = (1, *(2 * axis.span for axis in geometry.axes(case)))
    for first, *rest in boxes((images, *plane), count, least):
        yield first, slice(0, channels), *rest


def _windows_a_box(case: Case) -> int:
    width = max(case.shape[1] * math.prod(case["window"]), case["filters"])
    return max(1, PATCH_ELEMENTS // width, min(4 * case["filters"], _MOST_PATCH_ELEMENTS // width))


def work(case: Case) -> int:
    """The cost of `sums` over the whole output, counted in float32 multiplications."""
    _, w, y = geometry.shapes(case).values()
    windows, taps = y[0] * math.prod(y[2:]), math.prod(w[2:])
    copied, copies = windows * taps * case.shape[1], taps * -(-windows // _windows_a_box(case))
    return geometry.products(case) + 2**6 * copied + 2**18 * copies


def sums(
    case: Case, first: Array, second: Array, box: Box, dtype: Any, least_size: float | None = None
) -> Array:
    """One of `output_boxes`, from the case's first two inputs, or else from their sizes."""

    def load(array: Array) -> Array:
        values = np.moveaxis(array, 1, -1).astype(dtype, order="C")
        return values if least_size is None else np.maximum(abs(values), least_size)

    if case.direction == FORWARD:
        result = _patches(case, first, box, load) @ _filters(case, second, load).mT
        return _ungrouped(result, box)
    if case.direction == BACKWARD_DATA:
        return _data_gradient(case, first, second, box, load)
    total: Any = np.zeros((), np.promote_types(dtype, np.float64))
    for part in _boxes(case, "y"):
        total = total + _grouped(case, first[part], load).mT @ _patches(case, second, part, load)
    dw: Array = total.reshape(case["filters"], *case["window"], -1)
    return np.moveaxis(dw, -1, 1)


def _grouped(case: Case, y: Array, load: Load) -> Array:
    """As (groups, windows, a group's filters)."""
    groups = case["groups"]
    return load(y).reshape(-1, groups, y.shape[1] // groups).swapaxes(0, 1)


def _ungrouped(y: Array, box: Box) -> Array:
    images, filters, *plane = _lengths(box)
    return np.moveaxis(y.swapaxes(0, 1).reshape(images, *plane, filters), -1, 1)


def _filters(case: Case, w: Array, load: Load) -> Array:
    """As (groups, a group's filters, taps times a group's channels)."""
    return load(w).reshape(case["groups"], -1, math.prod(w.shape[1:]))


def _lengths(box: Box) -> list[int]:
    return [part.stop - part.start for part in box]


def _patches(case: Case, x: Array, box: Box, load: Load) -> Array:
    """The windows of a box of y, as (groups, windows, taps times a group's channels)."""
    axes, (images, _, *ys) = geometry.axes(case), box
    xs = tuple(map(geometry.Axis.inputs_of, axes, ys))
    groups, channels = case["groups"], case.shape[1] // case["groups"]
    source = load(x[images, :, *xs])
    source = source.reshape(*source.shape[:-1], groups, channels)
    patches: Any = np.zeros(
        (*_lengths((images, *ys)), groups, *case["window"], channels), source.dtype
    )
    for tap, inputs, outputs in geometry.taps(axes, xs, tuple(ys)):
        patches[:, *outputs, :, *tap] = source[:, *inputs]
    rows: Array = patches.reshape(-1, groups, math.prod(case["window"]) * channels)
    return rows.swapaxes(0, 1)


def _data_gradient(case: Case, dy: Array, w: Array, box: Box, load: Load) -> Array:
    """The reverse of `_patches`: each window's gradient is added where its taps lie."""
    axes, (images, _, *xs) = geometry.axes(case), box
    ys = tuple(map(geometry.Axis.outputs_of, axes, xs))
    groups, channels = case["groups"], case.shape[1] // case["groups"]
    patches: Any = _grouped(case, dy[images, :, *ys], load) @ _filters(case, w, load)
    shape = *_lengths((images, *ys)), groups, *case["window"], channels
    patches = patches.swapaxes(0, 1).reshape(shape)
    result = np.zeros((*_lengths((images, *xs)), groups, channels), patches.dtype)
    for tap, inputs, outputs in geometry.taps(axes, tuple(xs), ys):
        result[:, *inputs] += patches[:, *outputs, :, *tap]
    return np.moveaxis(result.reshape(*result.shape[:-2], -1), -1, 1)

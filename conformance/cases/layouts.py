"""The ways in which a tensor can lie in its storage."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conformance.cases.numerics import Array, Ints
from cudnn_ctypes._internal.calls import View

PACKED = ("nchw", "nhwc")
MISALIGNED = ("offset", "offset_nhwc")


class Layout(NamedTuple):
    storage: Callable[[Ints], Ints]  # the shape of the packed storage
    view: Callable[[Array, Ints], Array]  # the tensor within that storage


def _nhwc(shape: Ints) -> Ints:
    return (*shape[:1], *shape[2:], *shape[1:2])


def _as_nhwc(storage: Array, shape: Ints) -> Array:
    return np.moveaxis(storage, -1, min(1, len(shape) - 1))


LAYOUTS = {
    "nchw": Layout(lambda s: s, lambda a, s: a),
    "nhwc": Layout(_nhwc, _as_nhwc),
    "sliced": Layout(
        lambda s: (s[0], *(n + 1 + (n > 1) for n in s[1:])),
        lambda a, s: a[(slice(None), *(slice(1, n + 1) for n in s[1:]))],
    ),
    "spaced": Layout(
        lambda s: (s[0], math.prod(s[1:]) + 8), lambda a, s: a[:, :-8].reshape(s, copy=False)
    ),
    "stepped": Layout(lambda s: (*s, 2), lambda a, s: a[..., 0]),
    "transposed": Layout(lambda s: s[::-1], lambda a, s: a.T),
    "offset": Layout(lambda s: (math.prod(s) + 1,), lambda a, s: a[1:].reshape(s)),
    "offset_nhwc": Layout(
        lambda s: (math.prod(s) + 1,), lambda a, s: _as_nhwc(a[1:].reshape(_nhwc(s)), s)
    ),
    "reversed": Layout(lambda s: s, lambda a, s: np.flip(a)),
    "broadcast": Layout(
        lambda s: (1, *s[1:]),
        lambda a, s: np.lib.stride_tricks.as_strided(a, s, (0, *a.strides[1:])),
    ),
}
# For (batch, heads, length, size).
HEAD_LAYOUTS = {
    "bhsd": LAYOUTS["nchw"],
    "bshd": Layout(lambda s: (s[0], s[2], s[1], *s[3:]), lambda a, s: a.swapaxes(1, 2)),
    "packed": Layout(lambda s: (s[0], s[2], 3, s[1], s[3]), lambda a, s: a[:, :, 1].swapaxes(1, 2)),
    "offset": LAYOUTS["offset"],
    "gapped": Layout(lambda s: (*s[:3], s[3] + 4), lambda a, s: a[..., :-4]),
}
_NAMED = LAYOUTS | HEAD_LAYOUTS
_STRIDED = re.compile(r"([0-9]{1,10}(?:x[0-9]{1,10})*)(?:\+([0-9]{1,2}))?")


def is_plain(layout: str) -> bool:
    """Whether it is the packed layout that keeps the axes in their order, under either name."""
    return _NAMED.get(layout) is LAYOUTS["nchw"]


def strided(view: View) -> str:
    """The layout that spells out a view's strides, and any offset, as in 60x1x15x3+2."""
    return "x".join(map(str, view.strides)) + f"+{view.offset}" * bool(view.offset)


def view_of(layout: str, shape: Ints) -> View:
    """The strides and the offset that a layout gives a tensor, in elements."""
    if found := _STRIDED.fullmatch(layout):
        return View(shape, tuple(map(int, found[1].split("x"))), int(found[2] or 0))
    storage, view = _NAMED[layout]
    array = view(memory := np.empty(storage(shape), np.int8), shape)
    return View(shape, array.strides, array.ctypes.data - memory.ctypes.data)


def layout_named(name: str) -> Layout:
    if name in _NAMED:
        return _NAMED[name]

    def view(storage: Array, shape: Ints) -> Array:
        _, strides, offset, _ = view_of(name, shape)
        steps = [step * storage.itemsize for step in strides]
        return np.lib.stride_tricks.as_strided(storage[offset:], shape, steps)

    return Layout(lambda shape: (view_of(name, shape).bounds[1],), view)


def own_layouts(text: str | None) -> dict[str, str]:
    """Each tensor's layout in a value of `strides=`, such as x:60x1x15x3,w:27x9x3x1+2."""
    return dict(entry.partition(":")[::2] for entry in text.split(",")) if text else {}


def read_own_layouts(text: str) -> str:
    layouts = own_layouts(text := text.replace(" ", ""))
    if len(layouts) != text.count(",") + 1 or not all(map(_STRIDED.fullmatch, layouts.values())):
        raise ValueError(f"{text!r} is not a list of tensors, such as x:60x1x15x3,w:27x9x3x1+2")
    return ",".join(f"{name}:{strided(view_of(layouts[name], ()))}" for name in sorted(layouts))

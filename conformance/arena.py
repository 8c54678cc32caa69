"""A case's memory: every tensor in one poisoned block, with guard bands between them."""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from conformance.case import Case
from conformance.numerics import Array, Ints

GUARD = 256  # elements; every tensor's storage starts at a multiple of it


class Layout(NamedTuple):
    storage: Callable[[Ints], Ints]  # the shape of the packed storage
    view: Callable[[Array, Ints], Array]  # the tensor within that storage


def _nhwc(shape: Ints) -> Ints:
    return (*shape[:1], *shape[2:], *shape[1:2])


LAYOUTS = {
    "nchw": Layout(lambda s: s, lambda a, s: a),
    "nhwc": Layout(_nhwc, lambda a, s: np.moveaxis(a, -1, min(1, len(s) - 1))),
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
    "reversed": Layout(lambda s: s, lambda a, s: np.flip(a)),
    "broadcast": Layout(
        lambda s: (1, *s[1:]),
        lambda a, s: np.lib.stride_tricks.as_strided(a, s, (0, *a.strides[1:])),
    ),
}


class Arena:
    """`memory` holds the bits, and `arrays` the tensors in it: the inputs, and then "out"."""

    def __init__(self, case: Case, fill: bool = True) -> None:
        self._case = case
        self._places: dict[str, tuple[Layout, Ints, int]] = {}
        top = GUARD
        for name, shape in case.operation.shapes(case).items():
            if name == "out" and case["inplace"]:
                self._places[name] = next(iter(self._places.values()))
                continue
            layout = LAYOUTS[case.operation.layout(case, name)]
            self._places[name] = layout, shape, top
            top += (math.prod(layout.storage(shape)) // GUARD + 2) * GUARD
        # A kernel that writes with an input's strides can overshoot by as much as an input.
        self.size = top + min(top, 2**16)
        if fill:
            self._adopt(np.full(self.size, case.number.poison, case.number.bits))
            # The inputs' guards differ, or an overrun could copy one guard onto another unseen.
            self.memory[: self.start("out") - GUARD] += 1

    def _adopt(self, memory: Array) -> Self:
        self.memory, self.arrays = memory, {}
        for name, (layout, shape, start) in self._places.items():
            storage = layout.storage(shape)
            block = memory[start : start + math.prod(storage)].reshape(storage)
            self.arrays[name] = layout.view(block, shape).view(self._case.number.dtype)
        return self

    def copy(self) -> Self:
        return copy.copy(self)._adopt(self.memory.copy())

    def start(self, name: str) -> int:
        """Where a tensor's storage begins, in elements."""
        return self._places[name][2]

    def offset(self, array: Array) -> int:
        """Where a view's first element is, in elements."""
        return int(array.ctypes.data - self.memory.ctypes.data) // self.memory.itemsize

"""A case's memory: every tensor in one poisoned block, with guard bands between them."""

import copy
import math
import mmap
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from conformance.cases.case import Case, TensorSpec
from conformance.cases.layouts import layout_named
from conformance.cases.numerics import Array
from conformance.judging.finding import Finding

GUARD = 256  # elements; every tensor's storage starts at a multiple of it


class Region(NamedTuple):
    """The bytes that hold a guard band, one tensor's storage, and the rest up to the next band."""

    tensor: TensorSpec
    start: int
    stop: int

    @property
    def storage(self) -> tuple[int, ...]:
        return layout_named(self.tensor.layout).storage(self.tensor.shape)


class Arena:
    """`memory` holds the `size` bytes, and `arrays` the tensors in them, by name."""

    def __init__(self, case: Case, fill: bool = True) -> None:
        self.case, self.size = case, 0
        self.regions: dict[str, Region] = {}
        own = [name for name, tensor in case.tensors.items() if not tensor.replaces]
        for name in own:
            region = Region(case.tensors[name], self.size, self.size)
            itemsize = region.tensor.format.dtype.itemsize
            self.size += (math.prod(region.storage) // GUARD + 2) * GUARD * itemsize
            if name == own[-1]:  # a kernel that writes with an input's strides can overshoot far
                self.size += GUARD * itemsize + min(self.size + GUARD * itemsize, 2**16 * itemsize)
            self.regions[name] = region._replace(stop=self.size)
        self.written = [case.tensors[name].replaces or name for name in case.outputs]
        if fill:
            self.allocate()
            for name in own:
                self.poison(name)

    def allocate(self) -> Self:
        """Get the memory, and touch none of it."""
        return self._adopt(np.empty(self.size, np.uint8))

    def on_own_pages(self) -> Self:
        """Move to pages that hold nothing else, so that locking them affects nothing else."""
        block = np.empty(self.size + 2 * mmap.PAGESIZE, np.uint8)
        memory = block[-block.ctypes.data % mmap.PAGESIZE :][: self.size]
        memory[:] = self.memory
        return self._adopt(memory)

    def _adopt(self, memory: Array) -> Self:
        self.memory, self.arrays = memory, {}
        for name, tensor in self.case.tensors.items():
            storage = self.regions[tensor.replaces or name].storage
            block = self.bits(tensor.replaces or name)[GUARD : GUARD + math.prod(storage)]
            view = layout_named(tensor.layout).view(block.reshape(storage), tensor.shape)
            self.arrays[name] = view.view(tensor.format.dtype)
        return self

    def bits(self, name: str) -> Array:
        """A tensor's whole region, as integers of its width."""
        tensor, start, stop = self.regions[name]
        return self.memory[start:stop].view(tensor.format.bits)

    def poison(self, name: str) -> None:
        # The inputs' guards differ, or an overrun could copy one guard onto another unseen.
        self.bits(name)[:] = self.regions[name].tensor.format.poison + (name not in self.written)

    def copy(self) -> Self:
        return copy.copy(self)._adopt(self.memory.copy())

    def offset(self, array: Array) -> int:
        """Where a view's first element is, counted in its own elements."""
        return int(array.ctypes.data - self.memory.ctypes.data) // array.itemsize


def side_effects(before: Arena, after: Arena, regions: Iterable[str]) -> list[Finding]:
    """Find writes outside the outputs, in some regions. This may undo what the call wrote."""
    findings, strays = [], []
    for name in regions:
        if _is_intact(before, after, name):
            continue
        bits = after.regions[name].tensor.format.bits
        old, new = before.arrays[name].view(bits), after.arrays[name].view(bits)
        if name not in after.written and (count := np.count_nonzero(new != old)):
            findings.append(Finding("changed-input", f"{count:,} elements of {name} were changed"))
        new[...] = old
        changed = np.flatnonzero(after.bits(name) != before.bits(name))
        strays.append(after.regions[name].start + changed * bits.itemsize)
    if total := sum(len(part) for part in strays):
        main = after.arrays[after.case.outputs[0]]
        places = np.concatenate(strays) // main.itemsize - after.offset(main)
        where = f"from {places.min():+,} to {places.max():+,} elements of the output's start"
        findings.append(Finding("stray-write", f"{total:,} guard elements, {where}", total))
    return findings


def _is_intact(before: Arena, after: Arena, name: str) -> bool:
    """A quick look, which passes over an output that has no gaps."""
    region, old, new = after.regions[name], before.bits(name), after.bits(name)
    size = math.prod(region.storage)
    if name in after.written and size == math.prod(region.tensor.shape):
        guards = slice(GUARD), slice(GUARD + size, None)
        return all(np.array_equal(old[guard], new[guard]) for guard in guards)
    return np.array_equal(old, new)

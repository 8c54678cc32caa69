"""A case's call records, and what its engine is taken to be."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import cudnn_ctypes as cudnn
from conformance.cases.case import Arrays, Case
from conformance.cases.engines import Configuration, Reach, has_engines
from conformance.errors import UsageError
from conformance.judging.arena import Arena
from conformance.targets.placement import tensor_in
from cudnn_ctypes._internal.calls import GraphCall, LegacyCall, Tensor

MOST_BYTES = 5 * 2**30  # of a case's tensors; the program keeps two copies on the host
_NOTES = ("TENSOR_CORE", "DOWN_CONVERT_INPUTS", "REDUCED_PRECISION_REDUCTION", "FFT", "WINOGRAD")


class Calls(NamedTuple):
    arena: Arena  # none of its memory is touched
    records: list[GraphCall | LegacyCall]

    def start(self, name: str) -> int:
        """Where a tensor's first element is, in bytes."""
        array = self.arena.arrays[name]
        return self.arena.offset(array) * array.itemsize

    def owner(self, tensor: Tensor) -> str:
        """The one of the case's tensors within which one of a call's lies."""
        start = tensor.view.offset * tensor.dtype.itemsize
        return next(name for name, r in self.arena.regions.items() if r.start <= start < r.stop)

    def address(self, tensor: Tensor) -> str:
        name = self.owner(tensor)
        shift = tensor.view.offset * tensor.dtype.itemsize - self.start(name)
        return f"{name}.data()" + f" + {shift}" * bool(shift)


def calls_of(case: Case, target: str) -> Calls:
    """It needs no GPU. A case that cannot be printed is refused at once."""
    arena, part = Arena(case, fill=False), case.operation.part("with_cudnn")
    try:
        if arena.size > MOST_BYTES:
            raise NotImplementedError(f"its tensors take over {MOST_BYTES >> 30} GiB")
        if case.options.get("chained"):
            raise NotImplementedError("it is two calls: take each one by itself")
        if not part:
            raise NotImplementedError("it has no cuDNN call")
        arrays = arena.allocate().arrays
        tensors = {name: tensor_in(arena, array) for name, array in arrays.items()}
        if hasattr(part, "calls_to_print"):
            return Calls(arena, part.calls_to_print(case, target, tensors))
        return Calls(arena, [part.call_for(case, target, tensors)])
    except (NotImplementedError, cudnn.ArgumentError) as reason:
        raise UsageError(f"{case.id} has no reproducer on {target}: {reason}") from None


def assumed(case: Case) -> Case:
    """The case with the notes that its engine is likely to have, where no GPU can tell."""
    part = case.operation.part("with_cudnn")
    notes = part.assumed_notes(case) if part and hasattr(part, "assumed_notes") else frozenset()
    return _with_notes(case, notes) if has_engines(case) else case


def widening_notes(case: Case, inputs: Arrays) -> Iterator[str]:
    """The notes that would earn an engine other bounds. The program's own engine may have one."""
    if not has_engines(case):
        return
    output = case.outputs[0]
    if (box := next(case.operation.boxes(case, output), None)) is None:
        return
    own = case.operation.estimate(case, inputs, box, output).absolute(case.format)
    for note in _NOTES:
        other = case.operation.estimate(_with_notes(case, case.notes | {note}), inputs, box, output)
        if np.any(other.absolute(case.format) > own):
            yield note


def _with_notes(case: Case, notes: frozenset[str]) -> Case:
    configuration = Configuration(case["engine"] or "", Reach.FIRST, notes)
    return dataclasses.replace(case, configuration=configuration)

"""From a call's arrays to its plans. One-shot and bound calls share this."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cudnn_ctypes._device.interop import ABSENT, Fingerprint, Operand, decode
from cudnn_ctypes._device.operands import check_outputs, same_device
from cudnn_ctypes._device.tensors import Tensor, Tensors
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError, StatusError, UnsupportedError
from cudnn_ctypes._execution.function import ArrayFunction
from cudnn_ctypes._execution.tasks import Placement, Plan, Task, plan

Pairs = tuple[tuple[str, str], ...]


def decoded(function: ArrayFunction[Any], arrays: Sequence[Fingerprint]) -> dict[str, Operand]:
    """Decode the inputs, and the outputs that are there."""
    operands = {
        name: decode(name, fingerprint, index)
        for index, (name, fingerprint) in enumerate(zip(function.names, arrays, strict=True))
        if fingerprint[1] is not ABSENT or name in function.inputs
    }
    same_device(operands)
    return operands


def in_place_pairs(function: ArrayFunction[Any], addresses: Sequence[int]) -> Pairs:
    """The inputs that start where their output does, each with that output."""
    place, pairs = function.names.index, function.in_place.items()
    return tuple([(a, b) for a, b in pairs if addresses[place(a)] == addresses[place(b)]])


def results(function: ArrayFunction[Any], options: Any, operands: Mapping[str, Operand]) -> Tensors:
    inputs = {name: Tensor(operands[name].view, operands[name].dtype) for name in function.inputs}
    return function.results(inputs, options)


def placed(
    function: ArrayFunction[Any], options: Any, operands: Mapping[str, Operand], in_place: Pairs
) -> Placement:
    """Check a call, but for overlaps, and return all that its plan depends on."""
    check_outputs(operands, function.outputs)
    for name, (view, dtype) in results(function, options, operands).items():
        given = operands[name]
        if given.dtype != dtype:
            raise ArgumentTypeError(f"{name} is {given.dtype}, but the result is {dtype}")
        if given.view.shape != view.shape:
            shapes = f"shape {given.view.shape}, but the result has {view.shape}"
            raise ArgumentError(f"{name} has {shapes}")
    return Placement(
        views={name: operand.view for name, operand in operands.items()},
        dtypes={name: operand.dtype for name, operand in operands.items()},
        outputs=function.outputs,
        updated=tuple(function.updated(options)),
        in_place=dict(in_place),
    )


def plans(candidates: Iterator[Task]) -> Iterator[Plan]:
    """Plan each candidate for which cuDNN has an engine, or say why there is none."""
    found, failures = False, []
    for task in candidates:
        if not (task.last_resort and found):
            try:
                yield plan(task)
                found = True
            except (UnsupportedError, StatusError) as error:
                failures.append(error.with_traceback(None))
    if not found:
        raise failures.pop()

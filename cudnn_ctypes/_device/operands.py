"""What every launch asks of its arrays: one device, no overlap, and stream order."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.interop import Operand
from cudnn_ctypes._device.memory import unreadable_array
from cudnn_ctypes._errors import ArgumentError


def same_device(operands: Mapping[str, Operand]) -> int:
    (first_name, first), *others = operands.items()
    for name, operand in others:
        if operand.device != first.device:
            raise ArgumentError(
                f"{name} is on device {operand.device}, but {first_name} is on {first.device}"
            )
    return first.device


def check_outputs(operands: Mapping[str, Operand], outputs: Collection[str]) -> None:
    for name in outputs:
        if operands[name].readonly:
            raise ArgumentError(f"{name} is read-only (as JAX arrays and autograd's tensors are)")
        if (view := operands[name].view).overlaps_itself:
            raise ArgumentError(f"{name} overlaps itself: its strides are {view.strides}")


def check_overlaps(
    operands: Mapping[str, Operand], outputs: Collection[str], in_place: Mapping[str, str]
) -> None:
    """An output may be the very same memory as an input that `in_place` gives it, or else apart."""
    for output_name, (name, operand) in itertools.product(outputs, operands.items()):
        output = operands[output_name]
        same = operand.pointer == output.pointer and operand.view.steps == output.view.steps
        is_allowed = name == output_name or (same and in_place.get(name) == output_name)
        if not is_allowed and _overlap(operand, output):
            how = "cannot be computed in place of" if same else "partly overlaps"
            raise ArgumentError(f"{output_name} {how} {name}")


def _overlap(first: Operand, second: Operand) -> bool:
    (low, high), (other_low, other_high) = (
        [operand.base + bound for bound in operand.extent] for operand in (first, second)
    )
    if max(low, other_low) >= min(high, other_high):
        return False
    try:
        one, other = (
            unreadable_array(item.base, item.view, item.dtype) for item in (first, second)
        )
        effort: Any = 100_000  # NumPy's annotation allows only "none" and "unlimited"
        return np.shares_memory(one, other, max_work=effort)
    except np.exceptions.TooHardError:
        return True


def chosen_stream(operands: Sequence[Operand]) -> tuple[int, int | None]:
    """Return the stream to run on when the caller names none, and whose it is.

    A library's current stream comes first, so that calls follow `with stream:` and its captures.
    """
    indices = [index for index, operand in enumerate(operands) if operand.library.orders_memory]
    if not indices:
        return 0, None
    index = max(indices, key=lambda i: (operands[i].library.has_current_stream, i))
    return operands[index].stream, index


def needs_ordering(operands: Sequence[Operand], stream: int) -> bool:
    return any(item.stream != stream or not item.library.orders_memory for item in operands)


@contextlib.contextmanager
def ordered(operands: Sequence[Operand], stream: int) -> Iterator[None]:
    """Put work on `stream` after the arrays' producers, and before any use or reuse of them."""
    others = {operand.stream for operand in operands} - {stream}
    for other in others:
        cuda.order(other, stream)
    try:
        yield
    finally:
        for other in others:
            cuda.order(stream, other)
        if not all(operand.library.orders_memory for operand in operands):
            cuda.synchronize(stream)  # nothing tells such a library that we still need its memory

"""What every launch asks of its arrays: one device, one dtype, no overlap, and stream order."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cudnn_ctypes import _cuda
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._interop import Operand
from cudnn_ctypes._memory import phantom


def check_alike(operands: Mapping[str, Operand]) -> None:
    (first_name, first), *others = operands.items()
    for name, operand in others:
        if operand.dtype != first.dtype:
            raise ArgumentTypeError(f"{name} is {operand.dtype}, but {first_name} is {first.dtype}")
        if operand.device != first.device:
            raise ArgumentError(
                f"{name} is on device {operand.device}, but {first_name} is on {first.device}"
            )


def check_writable(name: str, out: Operand) -> None:
    if out.readonly:
        raise ArgumentError(f"{name} is read-only (as JAX arrays and autograd's tensors are)")
    if out.view.overlaps_itself:
        raise ArgumentError(f"{name} overlaps itself: its strides are {out.view.strides}")


def check_overlaps(operands: Mapping[str, Operand], in_place: Collection[str]) -> None:
    """The last operand may be the very same memory as an input in `in_place`, or else apart."""
    *inputs, (out_name, out) = operands.items()
    for name, operand in inputs:
        same = operand.pointer == out.pointer and operand.view.steps == out.view.steps
        if not (same and name in in_place) and _overlap(operand, out):
            how = "cannot be computed in place of" if same else "partly overlaps"
            raise ArgumentError(f"{out_name} {how} {name}")


def _overlap(first: Operand, second: Operand) -> bool:
    (low, high), (other_low, other_high) = (
        [operand.base + bound for bound in operand.extent] for operand in (first, second)
    )
    if max(low, other_low) >= min(high, other_high):
        return False
    try:
        one, other = (phantom(item.base, item.view, item.dtype) for item in (first, second))
        effort: Any = 100_000  # NumPy's annotation allows only "none" and "unlimited"
        return np.shares_memory(one, other, max_work=effort)
    except np.exceptions.TooHardError:
        return True


def chosen_stream(operands: Sequence[Operand]) -> tuple[int, int | None]:
    """Return the stream to run on when the caller names none, and whose it is.

    A library's current stream comes first, so that calls follow `with stream:` and its captures.
    """
    indices = [index for index, operand in enumerate(operands) if operand.source.orders_memory]
    if not indices:
        return 0, None
    index = max(indices, key=lambda i: (operands[i].source.has_current_stream, i))
    return operands[index].stream, index


def needs_ordering(operands: Sequence[Operand], stream: int) -> bool:
    return any(item.stream != stream or not item.source.orders_memory for item in operands)


@contextlib.contextmanager
def ordered(operands: Sequence[Operand], stream: int) -> Iterator[None]:
    """Put work on `stream` after the arrays' producers, and before any use or reuse of them."""
    others = {operand.stream for operand in operands} - {stream}
    for other in others:
        _cuda.order(other, stream)
    try:
        yield
    finally:
        for other in others:
            _cuda.order(stream, other)
        if not all(operand.source.orders_memory for operand in operands):
            _cuda.synchronize(stream)  # nothing tells such a library that we still need its memory

"""A call's tensors, before their addresses are known."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from cudnn_ctypes._arguments import DType, Ints
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError

ALIGNMENT = 16  # the widest access that a kernel makes, in bytes; every buffer has it
# What follows the arrays among a launch's addresses: the length of flat arrays where a call takes
# any, cuDNN's own scratch space, and ours for staged copies.
LENGTH, WORKSPACE, SCRATCH = -3, -2, -1


class Tensor(NamedTuple):
    """Elements of one type, within one of the buffers that a launch is given."""

    view: View
    dtype: DType

    @property
    def alignment(self) -> int:
        return math.gcd(self.view.offset * self.dtype.itemsize, ALIGNMENT)

    @property
    def is_aligned(self) -> bool:
        return self.alignment == ALIGNMENT

    @property
    def place(self) -> tuple[int, int]:
        """Its buffer, and its offset there in bytes."""
        return self.view.buffer, self.view.offset * self.dtype.itemsize


Tensors: TypeAlias = Mapping[str, Tensor]


def same_dtype(tensors: Tensors) -> DType:
    (first_name, first), *others = tensors.items()
    for name, tensor in others:
        if tensor.dtype != first.dtype:
            raise ArgumentTypeError(f"{name} is {tensor.dtype}, but {first_name} is {first.dtype}")
    return first.dtype


def same_shape(tensors: Tensors) -> Ints:
    shapes = {name: tensor.view.shape for name, tensor in tensors.items()}
    if len(set(shapes.values())) > 1:
        raise ArgumentError(f"the shapes must be equal, but are {shapes}")
    return next(iter(shapes.values()))

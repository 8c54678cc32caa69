"""A legacy call on flat tensors, whose length comes with their addresses at each launch."""

import ctypes
import functools
from typing import NamedTuple, Self

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DATA_TYPES, int_array
from cudnn_ctypes._device.launches import Launch
from cudnn_ctypes._device.tensors import LENGTH, Tensor
from cudnn_ctypes._legacy.calls import LegacyCall
from cudnn_ctypes._legacy.descriptors import LegacyDescriptor, Recipe
from cudnn_ctypes._legacy.resource import Resource

_SETTER = "cudnnSetTensorNdDescriptor"


class FlatCall(NamedTuple):
    call: LegacyCall  # for any one length. Its tensors have one dtype.
    workspace: int = 0

    @property
    def function(self) -> str:
        return self.call.function

    def build(self) -> Self:
        return self

    def prepare(self, handle: Resource) -> Launch:
        """The tensors share one descriptor, which cuDNN reads only while it launches."""
        descriptor, given = LegacyDescriptor(Recipe("Tensor", ())), self.call.arguments
        arguments = [
            descriptor if isinstance(a, Recipe) and a.kind == "Tensor" else a for a in given
        ]
        launch = LegacyCall(self.function, tuple(arguments)).build().prepare(handle)
        dtype = next(item.dtype for item in given if isinstance(item, Tensor))
        length, shape, strides = ctypes.c_void_p(), int_array((1, 1, 1, 0)), int_array((0, 0, 0, 1))
        settings = descriptor.pointer, int(DATA_TYPES[dtype]), len(shape), shape, strides
        describe = functools.partial(raw.undeclared(_SETTER), *settings)

        described = 0

        def on_move() -> None:
            nonlocal described
            if (count := length.value or 0) != described:
                described = 0  # until cuDNN has taken it
                shape[3] = strides[0] = strides[1] = strides[2] = count
                raw.check(_SETTER, describe())
                described = count

        return launch._replace(slots=[*launch.slots, (length, LENGTH, 0)], on_move=on_move)

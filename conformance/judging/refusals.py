"""The refusals that cuDNN documents for its compute calls. Each must leave the output alone."""

import functools
from collections.abc import Callable, Sequence
from ctypes import byref, c_float
from typing import Any, NamedTuple

import numpy as np

import cudnn_ctypes as cudnn
from conformance.judging.probes import NamedCases, int_array, judged, status_of
from cudnn_ctypes import raw
from cudnn_ctypes._internal.calls import BlendedForm


class Described(NamedTuple):
    """What a tensor's descriptor says."""

    shape: tuple[int, ...] = (2, 3, 4, 5)
    strides: tuple[int, ...] = (60, 20, 5, 1)
    data_type: str = "FLOAT"

    def descriptor(self) -> cudnn.TensorDescriptor:
        tensor = cudnn.TensorDescriptor(self.shape, "float32")
        code, arrays = getattr(raw, f"CUDNN_DATA_{self.data_type}"), map(int_array, self[:2])
        raw.cudnnSetTensorNdDescriptor(tensor.pointer, code, len(self.shape), *arrays)
        return tensor


OTHER_SHAPE = Described((2, 2, 4, 5), (40, 20, 5, 1))
OTHER_LAYOUT = Described(strides=(60, 1, 15, 3))
OTHER_DTYPE = Described(data_type="HALF")
INT32 = Described(data_type="INT32")


def refusal(
    name: str,
    status: str,
    form: BlendedForm,
    settings: Callable[[], Sequence[Any]],
    **odd_tensors: Described,
) -> NamedCases:
    """A call that is valid but for some tensors, or for its settings."""

    def probe() -> tuple[Any, Any]:
        contents, made = np.arange(4 * 120, dtype=np.float32).reshape(4, 120), settings()
        descriptors = [odd_tensors.get(tensor, Described()).descriptor() for tensor in form.tensors]
        buffers = cudnn.to_device(contents)
        tensors = [v for i, d in enumerate(descriptors) for v in (d.pointer, buffers[i].pointer)]
        first = [getattr(setting, "pointer", setting) for setting in made]
        one, zero = byref(c_float(1)), byref(c_float(0))
        with cudnn.Handle() as handle:
            arguments = handle.pointer, *first, one, *tensors[:-2], zero, *tensors[-2:]
            actual = status_of(lambda: getattr(raw, form.function)(*arguments))
        touched = "" if np.array_equal(buffers.numpy(), contents) else ", and memory was changed"
        # The documentation and the library do not always agree on which of the two it is.
        return status, (status if actual in ("BAD_PARAM", "NOT_SUPPORTED") else actual) + touched

    return {f"refusal/{name}": functools.partial(judged, probe, needs_gpu=True)}

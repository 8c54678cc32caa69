"""NumPy functions as kernels that know an array only by its address and strides."""

import ctypes
import types

import numpy as np

from conformance.cases.numerics import FORMATS
from conformance.targets import numpy as numpy_target
from cudnn_ctypes._internal.calls import View
from cudnn_ctypes._internal.machine import cuda

MARGIN = 1  # elements on each side that go along, for a kernel to overwrite


def module(library, **functions):
    """A target with that ARRAYS. By default it has every function."""
    made = types.ModuleType(f"on_{library}")
    made.ARRAYS = library
    vars(made).update(functions or {n: kernel(f) for n, f in numpy_target.FUNCTIONS.items()})
    return made


def address_and_strides(array):
    """The strides count elements."""
    if hasattr(array, "data_ptr"):
        return array.data_ptr(), array.stride()
    return array.data.ptr, tuple(stride // array.itemsize for stride in array.strides)


def kernel(function):
    def launch(*positional, **keywords):
        mirrors = {}

        def on_host(value):
            assert not isinstance(value, np.ndarray)
            if isinstance(value, tuple):
                return tuple(map(on_host, value))
            if not hasattr(value, "device"):
                return value
            return mirrors.setdefault(id(value), Mirror(value)).array

        function(*map(on_host, positional), **{k: on_host(v) for k, v in keywords.items()})
        for mirror in mirrors.values():
            mirror.write_back()

    return launch


class Mirror:
    """The memory that an array spans, on the host."""

    def __init__(self, array):
        address, strides = address_and_strides(array)
        dtype = FORMATS[str(array.dtype).removeprefix("torch.")].dtype
        first, stop = View(tuple(array.shape), strides).bounds
        self.copy = ctypes.memmove if getattr(array, "is_cpu", False) else copy_with_driver
        self.address = address + (first - MARGIN) * dtype.itemsize
        self.span = np.empty(stop - first + 2 * MARGIN, dtype)
        self.copy(self.span.ctypes.data, self.address, self.span.nbytes)
        steps = [stride * dtype.itemsize for stride in strides]
        offset = (MARGIN - first) * dtype.itemsize
        self.array = np.ndarray(tuple(array.shape), dtype, self.span.view("u1"), offset, steps)

    def write_back(self):
        self.copy(self.address, self.span.ctypes.data, self.span.nbytes)


def copy_with_driver(destination, source, size):
    with cuda.device().active():
        cuda.call("cuMemcpy", destination, source, size)

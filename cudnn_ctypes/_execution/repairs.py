"""Small kernels that find the outputs which cuDNN gets wrong, and compute those again."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cudnn_ctypes._arguments import DType, scalar_type
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.launches import Launch
from cudnn_ctypes._device.tensors import Tensor
from cudnn_ctypes._device.views import View
from cudnn_ctypes._execution import compiler
from cudnn_ctypes._legacy.calls import Blend
from cudnn_ctypes._legacy.handle import BaseHandle

RANK = 5
_MOST_INPUTS = 3
_VECTOR_BYTES = 16
_ARRAY = struct.Struct(f"{1 + 2 * RANK}q")  # an address, a shape and strides


class Repair(NamedTuple):
    """A function in an operation's repairs.cu, and the values of that file's `Settings`."""

    package: str
    function: str
    watched: str  # the tensor whose values tell where to mend
    settings: tuple[float, ...]
    shaped: Callable[[Sequence[View]], Sequence[View]]  # gives the views the kernel's axes
    threads: int = 0  # by default, one for each vector of the watched tensor
    runs_first: bool = False  # it mends an input that cuDNN is about to overwrite


class RepairCall(NamedTuple):
    """One launch of a repair."""

    repair: Repair
    arrays: tuple[View, ...]  # those of `Call` in repairs.cu
    dtype: DType
    blend: Blend

    @staticmethod
    def of(
        repair: Repair, views: Mapping[str, View], old: View, dtype: DType, blend: Blend
    ) -> "RepairCall":
        """`views` ends with the output, and `old` holds what that held before."""
        *inputs, out, old = shaped = [
            view.select([*[None] * (RANK - len(view.shape)), *range(len(view.shape))])
            for view in repair.shaped([*views.values(), old])
        ]
        unused, watched = [out] * (_MOST_INPUTS - len(inputs)), list(views).index(repair.watched)
        return RepairCall(repair, (*inputs, *unused, out, old, shaped[watched]), dtype, blend)

    def build(self) -> "_Launchable":
        return _Launchable(self)


class _Launchable:
    function = "cuLaunchKernel"
    workspace = 0

    def __init__(self, call: RepairCall) -> None:
        repair, views, dtype, blend = call
        watched, self._call = views[-1], b""
        self._places: dict[int, tuple[int, int]] = {}
        for view in views:
            self._places[len(self._call)] = Tensor(view, dtype).place
            self._call += _ARRAY.pack(0, *view.shape, *view.strides)
        pitch = View.packed(watched.shape, watched.order).strides
        scalars = (scalar_type(dtype)(value).value for value in blend)
        self._call += compiler.packed(*pitch, watched.size, watched.is_packed(), *scalars)
        self._settings = compiler.packed(*repair.settings)
        self._threads = repair.threads or -(-watched.size * dtype.itemsize // _VECTOR_BYTES)
        code = source(repair.package, repair.function, dtype)
        self._kernel = compiler.kernel(code, cuda.device().ordinal)

    def prepare(self, handle: BaseHandle) -> Launch:
        return compiler.prepared(
            self._kernel, self._threads, self._call, self._settings, handle._c_stream, self._places
        )


def source(package: str, function: str, dtype: DType) -> compiler.Source:
    return compiler.Source(((__package__, "repairs.cu"), (package, "repairs.cu")), function, dtype)

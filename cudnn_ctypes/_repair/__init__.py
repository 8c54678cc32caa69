"""Small kernels that find the outputs which cuDNN gets wrong, and compute those again."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cudnn_ctypes import _cuda
from cudnn_ctypes._arguments import DType, scalar_type
from cudnn_ctypes._handle import Handle
from cudnn_ctypes._repair import compiler
from cudnn_ctypes._views import View

RANK = 5
_MOST_INPUTS = 3
_VECTOR_BYTES = 16


class Repair(NamedTuple):
    """A function in one of this folder's files, and the values of that file's `Settings`."""

    file: str
    function: str
    watched: int  # the index of the view whose values tell where to mend
    settings: tuple[float, ...]
    shaped: Callable[[Sequence[View]], Sequence[View]]  # gives the views the kernel's axes
    threads: int = 0  # by default, one for each vector of the watched view
    runs_first: bool = False  # it mends an input that cuDNN is about to overwrite


class RepairCall:
    """One launch of a repair, on the inputs, the output, and what the output held before."""

    function = "cuLaunchKernel"
    workspace = 0

    def __init__(
        self, repair: Repair, views: Sequence[View], dtype: DType, alpha: float, beta: float
    ) -> None:
        *inputs, out, old = views = repair.shaped(views)
        unused = [out] * (_MOST_INPUTS - len(inputs))
        self._views = [
            view.select([*[None] * (RANK - len(view.shape)), *range(len(view.shape))])
            for view in (*inputs, *unused, out, old, views[repair.watched])
        ]
        watched, self._itemsize = self._views[-1], dtype.itemsize
        pitch = View.packed(watched.shape, watched.order).strides
        blend = (scalar_type(dtype)(value).value for value in (alpha, beta))
        self._call_end = _packed(*pitch, watched.size, watched.is_packed(), *blend)
        self._settings = ctypes.create_string_buffer(_packed(*repair.settings))
        threads = repair.threads or -(-watched.size * dtype.itemsize // _VECTOR_BYTES)
        self._grid = -(-threads // compiler.THREADS), 1, 1, compiler.THREADS, 1, 1
        self._kernel = compiler.kernel(repair.file, repair.function, dtype, _cuda.device().ordinal)

    def prepare(self, handle: Handle, addresses: Sequence[int]) -> Callable[[], int]:
        arrays = (
            _packed(
                addresses[view.buffer] + view.offset * self._itemsize, *view.shape, *view.strides
            )
            for view in self._views
        )
        call = ctypes.create_string_buffer(b"".join([*arrays, self._call_end]))
        arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, (call, self._settings)))
        start, kernel, grid = _cuda.symbol(self.function), self._kernel, self._grid

        def launch(_alive: object = (call, self)) -> int:
            if status := start(kernel, *grid, 0, ctypes.c_void_p(handle._stream), arguments, None):
                _cuda.check(self.function, status)
            return 0

        return launch


def _packed(*values: float) -> bytes:
    """A C struct of doubles and 64-bit integers."""
    return struct.pack("".join("d" if isinstance(v, float) else "q" for v in values), *values)

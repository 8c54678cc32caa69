"""The package's own GPU array."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cudnn_ctypes._arguments import DType, Ints, data_type, integer
from cudnn_ctypes._device import cuda, dlpack
from cudnn_ctypes._device.memory import Memory, unreadable_array
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError


class DeviceArray:
    """An array in GPU memory, which other libraries take with no copy.

    `DeviceArray(shape, dtype)` leaves the memory as it finds it; `to_device` fills it.
    Indexing with slices and integers gives views. The array belongs to `stream`: work on other
    streams is ordered against that one.
    """

    __slots__ = ("__weakref__", "_address", "_dtype", "_memory", "_view")

    def __init__(
        self, shape: Any, dtype: DTypeLike, *, device: int | None = None, stream: Any = None
    ) -> None:
        sizes = tuple(integer("shape", n) for n in (shape if np.iterable(shape) else (shape,)))
        if any(n < 0 for n in sizes):
            raise ArgumentError(f"shape must not be negative, but is {sizes}")
        view, dtype = View.packed(sizes), data_type(dtype)
        if view.size * dtype.itemsize >= 2**63:
            raise ArgumentError(f"shape {sizes} is too large for any memory")
        handle = cuda.stream_handle(stream)
        memory = Memory(view.size * dtype.itemsize, cuda.device(device), handle, stream)
        self._set(memory, view, dtype)

    def _set(self, memory: Memory, view: View, dtype: DType) -> Self:
        self._memory, self._view, self._dtype = memory, view, dtype
        self._address = memory.address + view.offset * dtype.itemsize
        return self

    @property
    def shape(self) -> Ints:
        return self._view.shape

    @property
    def strides(self) -> Ints:
        """The step along each axis in bytes, as in NumPy."""
        return tuple(step * self._dtype.itemsize for step in self._view.strides)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._view.shape)

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def device(self) -> int:
        return self._memory.device.ordinal

    @property
    def pointer(self) -> int:
        """The address of the first element, for use with `raw`."""
        return self._address

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def __getitem__(self, index: Any) -> "DeviceArray":
        parts = index if isinstance(index, tuple) else (index,)
        for part in parts:
            basic = isinstance(part, int | np.integer | slice) or part is None or part is ...
            if not basic or isinstance(part, bool):
                raise ArgumentTypeError(f"an index must be an integer or a slice, not {part!r}")
        # With an ellipsis NumPy always gives a view, and so reads no element.
        whole = self._unreadable_array()
        part = whole[parts if ... in parts else (*parts, ...)]
        shift = (part.ctypes.data - whole.ctypes.data) // self._dtype.itemsize
        strides = tuple(step // self._dtype.itemsize for step in part.strides)
        view = View(part.shape, strides, self._view.offset + shift)
        return array_over(self._memory, view, self._dtype)

    def transpose(self, *axes: Any) -> "DeviceArray":
        """Return a view with the axes in another order, as NumPy does."""
        turned = self._unreadable_array().transpose(*axes)
        strides = tuple(step // self._dtype.itemsize for step in turned.strides)
        return array_over(self._memory, View(turned.shape, strides, self._view.offset), self._dtype)

    def numpy(self) -> NDArray[Any]:
        """Wait for the array's stream, and copy the array to the host."""
        low, high = self._view.bounds
        host = np.empty(high - low, self._dtype)
        self._memory.copy(host.ctypes.data, self._memory.address + low * host.itemsize, host.nbytes)
        offset = (self._view.offset - low) * host.itemsize
        array: NDArray[Any] = np.ndarray(self.shape, self._dtype, host, offset, self.strides)
        return array if self._view.is_packed() else array.copy()

    def _unreadable_array(self) -> NDArray[Any]:
        return unreadable_array(self._memory.address, self._view, self._dtype, self._memory)

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        raise ArgumentTypeError("a DeviceArray is on the GPU: copy it to the host with .numpy()")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._dtype.kind == "V":
            raise AttributeError("the CUDA array interface has no bfloat16: use DLPack")
        self._memory.export()
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self._dtype.str,
            "data": (self._address if self.size else 0, False),
            "stream": self._memory.stream or cuda.LEGACY_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA_DEVICE, self.device

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray is exported where it is, with no copy; see .numpy()")
        if stream != -1:
            with self._memory.device.active():
                cuda.order(self._memory.stream, cuda.stream_handle(stream))
        self._memory.export()
        return dlpack.capsule(self._unreadable_array(), self.device, max_version)


def array_over(memory: Memory, view: View, dtype: DType) -> DeviceArray:
    return DeviceArray.__new__(DeviceArray)._set(memory, view, dtype)


def to_device(array: ArrayLike, *, device: int | None = None, stream: Any = None) -> DeviceArray:
    """Copy a host array to the GPU, in C order. `transpose` then gives other layouts."""
    host = np.asarray(array, order="C")
    result = DeviceArray(host.shape, host.dtype, device=device, stream=stream)
    result._memory.copy(result.pointer, host.ctypes.data, host.nbytes)
    return result

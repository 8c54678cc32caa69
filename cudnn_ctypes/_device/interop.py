"""Reading other libraries' GPU arrays.

A reader turns an array into a fingerprint: a plain tuple, cheap to make and to hash, that holds
all that a launch depends on. CuPy and PyTorch are read directly. That is several times quicker
than through DLPack, and it tells us their current stream, to which their allocators answer.
"""

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cudnn_ctypes._arguments import DATA_TYPES, DType, data_type
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.array import DeviceArray
from cudnn_ctypes._device.tensors import ALIGNMENT
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError

# pointer, shape, strides (None if packed), dtype, device, stream, read-only, library
Fingerprint = tuple[int, Any, Any, Any, int, int, bool, "ArrayLibrary"]


@dataclass(frozen=True, eq=False)
class ArrayLibrary:
    """How a library's arrays relate to streams and memory."""

    byte_strides: bool
    # The array's stream is also the one on which the library will next use or reuse its memory.
    orders_memory: bool = True
    immutable: bool = False
    has_current_stream: bool = False
    # Given an array, the object that keeps its stream alive.
    stream_owner: Callable[[Any], object] = lambda array: None
    # Given an array, a packed view and a dtype, a new array from the library's allocator.
    allocate: Callable[[Any, View, DType], Any] | None = None
    # Tells the library that we are about to write to an array.
    on_write: Callable[[Any], object] | None = None
    # For arrays whose memory can be taken from them: the bytes left from the first element on.
    bytes_left: Callable[[Any], float] | None = None
    # Given a step's arrays and its outputs among them, a quicker way to do all of the above: a
    # function that says whether nothing has changed, and if so announces the writes.
    watch: Callable[[Sequence[Any], Sequence[Any]], Callable[[], bool]] | None = None


class Operand(NamedTuple):
    """An array, as the planners need it. Its view's offset counts from the aligned `base`."""

    base: int
    view: View
    dtype: DType
    device: int
    stream: int
    readonly: bool
    library: ArrayLibrary

    @property
    def pointer(self) -> int:
        return self.base + self.view.offset * self.dtype.itemsize

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest byte, and one past the highest, counted from `base`."""
        low, high = self.view.bounds
        return low * self.dtype.itemsize, high * self.dtype.itemsize


def decode(name: str, fingerprint: Fingerprint, buffer: int = 0) -> Operand:
    """Check a fingerprint, and bring it into one form."""
    pointer, shape, strides, dtype, device, stream, readonly, library = fingerprint
    if device < 0:
        raise ArgumentTypeError(f"{name} is not on a GPU: copy a host array there with to_device")
    try:
        dtype = data_type(dtype if isinstance(dtype, np.dtype) else str(dtype).split(".")[-1])
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{name}: {error}") from None
    shape, unit = tuple(shape), dtype.itemsize if library.byte_strides else 1
    if pointer % dtype.itemsize or any(step % unit for step in strides or ()):
        raise ArgumentError(f"{name} is not aligned to the size of its {dtype} elements")
    strides = tuple(step // unit for step in strides) if strides else View.packed(shape).strides
    view = View(shape, strides, pointer % ALIGNMENT // dtype.itemsize, buffer)
    stream = cuda.stream_handle(stream)
    return Operand(pointer - pointer % ALIGNMENT, view, dtype, device, stream, readonly, library)


_OWN = ArrayLibrary(byte_strides=False, stream_owner=lambda array: array._memory.stream_owner)
_NUMBA = ArrayLibrary(byte_strides=True, stream_owner=lambda array: array.stream)
_JAX = ArrayLibrary(
    byte_strides=False,
    orders_memory=False,
    immutable=True,
    bytes_left=lambda array: 0 if array.is_deleted() else math.inf,
)
_DLPACK = ArrayLibrary(byte_strides=False, orders_memory=False)
_INTERFACE = ArrayLibrary(byte_strides=True, orders_memory=False)
_HOST: Fingerprint = (0, (), None, None, -1, 0, True, _DLPACK)


def _read_own(array: DeviceArray) -> Fingerprint:
    memory, view = array._memory, array._view
    device = memory.device.ordinal
    if memory.in_graph:
        memory.wait_for_replays()
    return array._address, view[0], view[1], array._dtype, device, memory.stream, False, _OWN


def _torch_reader() -> Callable[[Any], Fingerprint]:
    torch = sys.modules["torch"]
    # torch.cuda.current_stream takes 3 us. This is the function that Triton's launcher uses.
    current: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    dtypes = {dtype: getattr(torch, dtype.name) for dtype in DATA_TYPES}

    def allocate(x: Any, view: View, dtype: DType) -> Any:
        return torch.empty_strided(view.shape, view.strides, dtype=dtypes[dtype], device=x.device)

    on_write, tensor = torch.autograd.graph.increment_version, torch.Tensor
    pointer, is_set_to, size = tensor.data_ptr, tensor.is_set_to, torch.UntypedStorage.nbytes
    kind = operator.attrgetter("dtype", "requires_grad")

    def watch(arrays: Sequence[Any], outputs: Sequence[Any]) -> Callable[[], bool]:
        twins, storages = [x.detach() for x in arrays], [x.untyped_storage() for x in arrays]
        device = arrays[0].get_device()

        def state() -> list[Any]:
            return [
                current(device),
                *map(pointer, arrays),
                *map(kind, arrays),
                *map(size, storages),
            ]

        first = state()

        def is_unchanged() -> bool:
            if is_same := state() == first and all(map(is_set_to, arrays, twins)):
                on_write(outputs)
            return is_same

        return is_unchanged

    library = ArrayLibrary(
        byte_strides=False,
        has_current_stream=True,
        stream_owner=lambda x: torch.cuda.current_stream(x.device),
        allocate=allocate,
        on_write=on_write,
        watch=watch if torch.__version__ >= "2.5" else None,  # before, on_write takes no list
        bytes_left=lambda x: x.untyped_storage().nbytes() - x.storage_offset() * x.itemsize,
    )

    def read(x: Any) -> Fingerprint:
        if not x.is_cuda:
            return _HOST
        if x.is_neg():
            raise ArgumentError("the tensor is a lazily negated view: call resolve_neg() on it")
        device = x.get_device()
        stream = current(device)
        # Writing to a tensor that requires grad would go behind autograd's back.
        return x.data_ptr(), x.shape, x.stride(), x.dtype, device, stream, x.requires_grad, library

    return read


def _cupy_reader() -> Callable[[Any], Fingerprint]:
    cupy = sys.modules["cupy"]
    current = cupy.cuda.get_current_stream

    def allocate(x: Any, view: View, dtype: DType) -> Any:
        with x.device:
            memory = cupy.cuda.alloc(view.size * dtype.itemsize)
        return cupy.ndarray(view.shape, dtype, memory, [n * dtype.itemsize for n in view.strides])

    library = ArrayLibrary(
        byte_strides=True,
        has_current_stream=True,
        stream_owner=lambda x: current(x.data.device_id),
        allocate=allocate,
        bytes_left=lambda x: math.inf if x.data.mem.ptr else 0,
    )

    def read(x: Any) -> Fingerprint:
        data = x.data
        device = data.device_id
        return data.ptr, x.shape, x.strides, x.dtype, device, current(device).ptr, False, library

    return read


def _read_interface(library: ArrayLibrary, array: Any) -> Fingerprint:
    described = array.__cuda_array_interface__
    if described.get("mask") is not None:
        raise ArgumentTypeError("masked arrays are not supported")
    pointer, readonly = described["data"]
    if pointer:
        ordinal = cuda.driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        device = cuda.call("cuPointerGetAttribute", ordinal, pointer)
    else:
        device = cuda.device().ordinal
    shape, strides = tuple(described["shape"]), tuple(described.get("strides") or ())
    dtype, stream = np.dtype(described["typestr"]), cuda.stream_handle(described.get("stream"))
    return pointer or 0, shape, strides, dtype, device, stream, readonly, library


def _dlpack_reader(library: ArrayLibrary) -> Callable[[Any], Fingerprint]:
    from cuda.core.utils import StridedMemoryView

    def read(array: Any) -> Fingerprint:
        if array.__dlpack_device__()[0] not in (2, 13):  # kDLCUDA, kDLCUDAManaged
            return _HOST
        # The producer makes the default stream wait for the data; we follow that stream.
        view = StridedMemoryView.from_dlpack(array, cuda.LEGACY_STREAM)
        readonly = view.readonly or library.immutable
        return view.ptr, view.shape, view.strides, view.dtype, view.device_id, 0, readonly, library

    return read


def _read_other(array: Any) -> Fingerprint:
    if hasattr(array, "__cuda_array_interface__"):
        return _read_interface(_INTERFACE, array)
    return _HOST


class _Readers(dict[type, Callable[[Any], Fingerprint]]):
    def __missing__(self, kind: type) -> Callable[[Any], Fingerprint]:
        libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
        reader: Callable[[Any], Fingerprint] = _read_other
        if issubclass(kind, DeviceArray):
            reader = _read_own
        elif "torch" in libraries and issubclass(kind, sys.modules["torch"].Tensor):
            reader = _torch_reader()
        elif "cupy" in libraries and issubclass(kind, sys.modules["cupy"].ndarray):
            reader = _cupy_reader()
        elif "numba" in libraries and hasattr(kind, "__cuda_array_interface__"):
            reader = functools.partial(_read_interface, _NUMBA)
        elif hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray):
            reader = _dlpack_reader(_JAX if libraries & {"jax", "jaxlib"} else _DLPACK)
        if len(self) >= 64:
            self.clear()
        self[kind] = reader
        return reader


READERS = _Readers()

"""PyTorch's tensors.

The private functions used here are those that PyTorch's own compiled code calls. Each takes a
fraction of the time of its public form.
"""

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

from cudnn_ctypes._arguments import DType
from cudnn_ctypes._device.interop import (
    ON_HOST,
    Allocate,
    ArrayLibrary,
    Fingerprint,
    Glance,
    Probe,
    Reader,
)
from cudnn_ctypes._device.tensors import ALIGNMENT
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError


@functools.cache
def reader() -> Reader:
    torch = sys.modules["torch"]
    current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # none on the CPU
    library = ArrayLibrary(
        byte_strides=False,
        has_current_stream=True,
        stream_owner=lambda x: torch.cuda.current_stream(x.device),
        allocator=_allocator,
        on_write=torch._C._increment_version if torch.__version__ >= "2.5" else _increment_versions,
        bytes_left=lambda x: x.untyped_storage().nbytes() - x.storage_offset() * x.itemsize,
        glances=_glances,
        address=torch.Tensor.data_ptr,
        probes=_probes,
    )

    def read(x: Any) -> Fingerprint:
        if not x.is_cuda:
            return ON_HOST
        if x.is_neg():
            raise ArgumentError("the tensor is a lazily negated view: call resolve_neg() on it")
        at, device = x.data_ptr(), x.get_device()
        stream = current_stream(device)
        readonly = x.requires_grad  # a write would go behind autograd's back
        return at, (x.shape, x.stride(), at % ALIGNMENT, x.dtype, device, stream, readonly, library)

    return read


def _increment_versions(tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def _compiler_helper(name: str) -> Any:
    """None if this release of PyTorch has no such thing."""
    return getattr(sys.modules["torch"]._C._dynamo.guards, name, None)


def _allocator(view: View, dtype: DType, device: int) -> Allocate:
    torch, shape, strides = sys.modules["torch"], view.shape, view.strides
    kind, current_device = _torch_dtype(dtype), torch._C._cuda_getDevice
    on_current_device = _compiler_helper("_empty_strided_cuda")

    def allocate(_arrays: Sequence[Any], _stream: Any) -> tuple[Any, int]:
        if on_current_device and current_device() == device:
            tensor = on_current_device(shape, strides, kind)
        else:
            tensor = torch.empty_strided(shape, strides, dtype=kind, device=f"cuda:{device}")
        return tensor, tensor.data_ptr()

    return allocate


@functools.cache
def _torch_dtype(dtype: DType) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


def _guarded(tensors: Sequence[Any]) -> list[Glance]:
    """One call checks their types, devices, layouts and `requires_grad`; another their stream."""
    torch, guards = sys.modules["torch"], _compiler_helper("TensorGuards")
    # Other subclasses may answer for their tensors in Python.
    if not guards or not {torch.Tensor, torch.nn.Parameter}.issuperset(map(type, tensors)):
        return []
    check = guards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
    if not check(*tensors):
        return []
    current_stream = functools.partial(torch._C._cuda_getCurrentRawStream, tensors[0].get_device())
    return [functools.partial(check, *tensors), current_stream]


def _glances(tensors: Sequence[Any]) -> list[Glance]:
    # A guard aborts the process on a nested tensor, and misses a negated one in a dispatch mode.
    flags = operator.attrgetter("is_nested"), sys.modules["torch"].Tensor.is_neg
    beforehand = [functools.partial(flag, x) for x in tensors for flag in flags]
    return [*beforehand, *guarded] if (guarded := _guarded(tensors)) else []


def _probes(tensors: Sequence[Any]) -> list[Probe]:
    memory = [*(x.data_ptr for x in tensors), *(x.untyped_storage().nbytes for x in tensors)]
    return [*guarded, *memory] if (guarded := _guarded(tensors)) else []

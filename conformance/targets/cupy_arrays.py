"""`ARRAYS = "cupy"`."""

from typing import Any

import cupy

from conformance.cases.numerics import Array
from conformance.system.environment import describe_gpu
from conformance.targets.arrays import Library
from cudnn_ctypes._internal.calls import Tensor
from cudnn_ctypes._internal.machine import cuda

_FIRST_WITH_BFLOAT16 = 14


def on_gpu() -> Library:
    if not cupy.cuda.is_available():
        raise NotImplementedError(f"CuPy {cupy.__version__} sees no GPU.")
    ordinal = cuda.device(cupy.cuda.runtime.getDevice()).ordinal  # says if the GPU is full or taken
    return CupyArrays(cupy.cuda.Device(ordinal), describe_gpu(ordinal))


class CupyArrays(Library):
    def __init__(self, device: Any, facts: dict[str, Any]) -> None:
        self._device, self.facts = device, {"cupy": cupy.__version__} | facts

    def allocate(self, size: int) -> Any:
        with self._device:
            return cupy.empty(size, "uint8")

    def upload(self, host: Array, memory: Any) -> None:
        memory.set(host)

    def download(self, memory: Any, host: Array) -> None:
        memory.get(out=host)

    def view(self, memory: Any, tensor: Tensor) -> Any:
        view, dtype = tensor
        if dtype.name == "bfloat16" and int(cupy.__version__.split(".")[0]) < _FIRST_WITH_BFLOAT16:
            raise NotImplementedError(f"CuPy {cupy.__version__} has no bfloat16")
        strides = tuple(stride * dtype.itemsize for stride in view.strides)
        return cupy.ndarray(view.shape, dtype, memory.data + view.offset * dtype.itemsize, strides)

    def synchronize(self) -> None:
        self._device.synchronize()

    def empty_cache(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

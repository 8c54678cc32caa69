"""`ARRAYS = "torch"`."""

from typing import Any

import torch

from conformance.cases.numerics import Array
from conformance.system.environment import describe_gpu
from conformance.targets.arrays import Library
from cudnn_ctypes._internal.calls import Tensor
from cudnn_ctypes._internal.machine import cuda


def on_gpu() -> Library:
    if not torch.cuda.is_available():
        why = "sees no GPU" if torch.version.cuda else "was built without CUDA"
        raise NotImplementedError(f"PyTorch {torch.__version__} {why}.")
    ordinal = cuda.device(torch.cuda.current_device()).ordinal  # says if the GPU is full or taken
    facts = {"torch_cuda": torch.version.cuda} | describe_gpu(ordinal)
    return TorchArrays(torch.device("cuda", ordinal), facts)


def on_cpu() -> Library:
    return TorchArrays(torch.device("cpu"), {"simd": torch.backends.cpu.get_cpu_capability()})


class TorchArrays(Library):
    def __init__(self, device: Any, facts: dict[str, Any]) -> None:
        self._device, self.uses_gpu = device, device.type == "cuda"
        self.facts = {"torch": str(torch.__version__)} | facts

    def allocate(self, size: int) -> Any:
        try:
            return torch.empty(size, dtype=torch.uint8, device=self._device)
        except RuntimeError as error:
            if isinstance(error, torch.cuda.OutOfMemoryError) or not self.uses_gpu:
                raise MemoryError(str(error)) from None
            raise

    def upload(self, host: Array, memory: Any) -> None:
        memory.copy_(torch.from_numpy(host))

    def download(self, memory: Any, host: Array) -> None:
        torch.from_numpy(host).copy_(memory)

    def view(self, memory: Any, tensor: Tensor) -> Any:
        view, dtype = tensor.view, getattr(torch, tensor.dtype.name)
        if any(stride < 0 for stride in view.strides):
            raise NotImplementedError("PyTorch has no negative strides")
        # With as_strided, autograd would take a write to one tensor for a change of them all.
        own = torch.empty(0, dtype=dtype, device=self._device)
        return own.set_(memory.untyped_storage(), view.offset, view.shape, view.strides)

    def synchronize(self) -> None:
        if self.uses_gpu:
            torch.cuda.synchronize(self._device)

    def empty_cache(self) -> None:
        if self.uses_gpu:
            torch.cuda.empty_cache()

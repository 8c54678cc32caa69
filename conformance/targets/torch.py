"""The targets `torch-cpu` and `torch-cuda`: PyTorch's own kernels, in the case's own dtype.

Inputs keep their strides and alignment. PyTorch allocates the output, which is then copied.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from conformance.cases.numerics import Array
from conformance.targets import functions_of
from conformance.targets.base import ModuleTarget, Target

_VECTOR_BYTES = 16  # the alignment on which PyTorch chooses its vectorized kernels


def target(name: str) -> Target:
    device, facts = Device(name.removeprefix("torch-")), {"torch": torch.__version__}
    if device.name == "cpu":
        facts["simd"] = torch.backends.cpu.get_cpu_capability()
    elif torch.cuda.is_available():
        facts |= {"torch_cuda": torch.version.cuda, "gpu": torch.cuda.get_device_name()}
    else:
        why = "sees no GPU" if torch.version.cuda else "was built without CUDA"
        raise NotImplementedError(f"PyTorch {torch.__version__} {why}.")
    functions = {k: functools.partial(f, device) for k, f in functions_of("with_torch").items()}
    return ModuleTarget(name, SimpleNamespace(ENVIRONMENT=facts, **functions))


class Device:
    """Runs PyTorch's kernels on NumPy's arrays. Each function of `with_torch` takes one first."""

    def __init__(self, name: str) -> None:
        self.name = name

    def run(
        self, kernel: Callable[..., Any], inputs: list[Array], alpha: float, beta: float, out: Array
    ) -> None:
        is_blend = (alpha, beta) != (1, 0)
        decline(is_blend and out.itemsize < 4, "blend that rounds once, below float32")
        decline(np.may_share_memory(inputs[0], out), "in-place form of every kernel")
        result = kernel(*map(self.tensor, inputs))
        if is_blend:
            result = alpha * result + beta * self.tensor(out) if beta else alpha * result
        self.store(result, out)

    def store(self, result: Any, out: Array) -> None:
        bits = result.view(getattr(torch, _integer(out))).cpu().numpy()
        if bits.shape != out.shape:  # the assignment would broadcast
            raise ValueError(f"PyTorch's output has the shape {bits.shape}, not {out.shape}")
        out.view(bits.dtype)[...] = bits

    def tensor(self, array: Array) -> Any:
        if min(array.strides) < 0:  # PyTorch has no such views
            array = array.copy()
        # As integers, because PyTorch does not read NumPy's bfloat16.
        tensor = torch.from_numpy(array.view(_integer(array)))
        if self.name != "cpu":
            shape, strides = tensor.shape, tensor.stride()
            span = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
            offset = array.ctypes.data % _VECTOR_BYTES // array.itemsize
            block = torch.empty(offset + span, dtype=tensor.dtype, device=self.name)
            block[offset:] = tensor.as_strided((span,), (1,))
            tensor = block.as_strided(shape, strides, offset)
        return tensor.view(getattr(torch, array.dtype.name))


def _integer(array: Array) -> str:
    return f"int{8 * array.itemsize}"


def decline(is_lacking: Any, what: str) -> None:
    if is_lacking:
        raise NotImplementedError(f"PyTorch has no {what}")


def chosen(kernels: dict[str, Any], mode: str) -> Any:
    decline(mode not in kernels, f"kernel for the mode {mode}")
    return kernels[mode]

"""The targets `torch-cpu` and `torch-cuda`: PyTorch's own kernels, in the case's own dtype.

They read the inputs where those lie. PyTorch allocates the output, which is then copied.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from conformance.targets import functions_of, torch_arrays
from conformance.targets.arrays import ArrayTarget
from conformance.targets.base import Target


def target(name: str) -> Target:
    library = torch_arrays.on_cpu() if name == "torch-cpu" else torch_arrays.on_gpu()
    return ArrayTarget(name, SimpleNamespace(**functions_of("with_torch")), library)


def run(
    kernel: Callable[..., Tensor], inputs: list[Tensor], alpha: float, beta: float, out: Tensor
) -> None:
    """Set `out` to `alpha * kernel(*inputs) + beta * out`."""
    is_blend = (alpha, beta) != (1, 0)
    decline(is_blend and out.itemsize < 4, "blend that rounds once, below float32")
    decline(out is inputs[0], "in-place form of every kernel")
    result = kernel(*inputs)
    if is_blend:
        result = alpha * result + beta * out if beta else alpha * result
    store(result, out)


def store(result: Tensor, out: Tensor) -> None:
    found, wanted = ((tuple(tensor.shape), tensor.dtype) for tensor in (result, out))
    if found != wanted:  # the copy would broadcast or round
        raise ValueError(f"PyTorch's output has the shape and dtype {found}, not {wanted}")
    out.copy_(result.detach())


def decline(is_lacking: Any, what: str) -> None:
    if is_lacking:
        raise NotImplementedError(f"PyTorch has no {what}")


def chosen(kernels: dict[str, Any], mode: str) -> Any:
    decline(mode not in kernels, f"kernel for the mode {mode}")
    return kernels[mode]

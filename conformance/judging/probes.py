"""Cases that ask libcudnn's own interface something, such as what a descriptor holds."""

import functools
from collections.abc import Callable, Iterable
from ctypes import c_int
from itertools import product
from typing import Any

import numpy as np

import cudnn_ctypes as cudnn
from conformance.cases.numerics import FORMATS, Ints
from conformance.cases.options import sizes
from conformance.judging.checks import failure
from conformance.judging.finding import Finding
from conformance.results import Result
from conformance.targets.base import Target
from cudnn_ctypes import raw

NamedCases = dict[str, Callable[[Target], Result]]
Probe = Callable[[], tuple[Any, Any]]  # returns what is expected, and what cuDNN says


def judged(probe: Probe, target: Target, needs_gpu: bool = False) -> Result:
    if not (target.name == "cudnn" if needs_gpu else target.has_host_side):
        return Result("", "unsupported", message="this case is for libcudnn's own interface")
    try:
        expected, actual = probe()
    except cudnn.StatusError as error:
        return failure("", [Finding("refused", str(error))])
    if expected == actual:
        return Result("", "pass")
    return failure("", [Finding("wrong", f"expected {expected}, actual {actual}")])


def host_case(name: str, probe: Callable[..., tuple[Any, Any]], *arguments: Any) -> NamedCases:
    """A case that needs no GPU."""
    return {f"host/{name}": functools.partial(judged, functools.partial(probe, *arguments))}


def host_refusal(
    name: str, status: str, call: Callable[..., object], *arguments: Any
) -> NamedCases:
    return host_case(f"refusal/{name}", lambda: (status, status_of(lambda: call(*arguments))))


def joined(parts: Iterable[NamedCases]) -> NamedCases:
    return {name: case for part in parts for name, case in part.items()}


def status_of(call: Callable[[], object]) -> str:
    """The class of status that a call returns: SUCCESS, BAD_PARAM or NOT_SUPPORTED."""
    try:
        call()
    except cudnn.StatusError as error:
        return {2: "BAD_PARAM", 3: "NOT_SUPPORTED"}.get(error.status // 1000, error.status_name)
    return "SUCCESS"


def int_array(values: Ints) -> Any:
    return (c_int * len(values))(*values)


def _tensor(dtype: str, shape: Ints, layout: str) -> tuple[Any, Any]:
    stored = (shape[0], *shape[2:], shape[1]) if layout == "nhwc" else shape
    model = (
        np.empty((*stored, 3), np.int8)[..., 0] if layout == "strided" else np.empty(stored, "b")
    )
    strides = (np.moveaxis(model, -1, 1) if layout == "nhwc" else model).strides
    how: Any = {"strides": strides} if layout == "strided" else {"layout": layout}
    tensor = cudnn.TensorDescriptor(shape, dtype, **how)
    return (shape, dtype, strides), (tensor.shape, tensor.dtype.name, tensor.strides)


def _tensor_4d(layout: str, strides: Ints) -> tuple[Any, Any]:
    tensor, code = _any_tensor(), getattr(raw, f"CUDNN_TENSOR_{layout.upper()}")
    raw.cudnnSetTensor4dDescriptor(tensor.pointer, code, raw.CUDNN_DATA_HALF, 2, 3, 4, 5)
    values = [c_int() for _ in range(9)]
    raw.cudnnGetTensor4dDescriptor(tensor.pointer, *values)
    return [raw.CUDNN_DATA_HALF, 2, 3, 4, 5, *strides], [value.value for value in values]


def _any_tensor() -> cudnn.TensorDescriptor:
    return cudnn.TensorDescriptor((1, 1, 1, 1), "float32")


def _set_tensor(shape: Ints, strides: Ints) -> None:
    tensor, arrays = _any_tensor(), map(int_array, (shape, strides))
    raw.cudnnSetTensorNdDescriptor(tensor.pointer, raw.CUDNN_DATA_FLOAT, len(shape), *arrays)


_SHAPES = ("2x3x4", "2x3x4x5", "2x3x4x5x6", "2x2x3x2x2x3x2x2")
TENSOR_CASES = joined(
    [
        *(
            host_case(f"tensor/{dtype}/{shape}/{layout}", _tensor, dtype, sizes(shape), layout)
            for dtype, shape, layout in product(FORMATS, _SHAPES, ("nchw", "nhwc", "strided"))
        ),
        host_case("tensor/4d/nchw", _tensor_4d, "nchw", (60, 20, 5, 1)),
        host_case("tensor/4d/nhwc", _tensor_4d, "nhwc", (60, 1, 15, 3)),
        host_refusal("zero-size", "BAD_PARAM", _set_tensor, (1, 0, 3, 4), (12, 12, 4, 1)),
        host_refusal("negative-size", "BAD_PARAM", _set_tensor, (1, -2, 3, 4), (24, 12, 4, 1)),
        host_refusal("zero-stride", "BAD_PARAM", _set_tensor, (1, 2, 3, 4), (24, 0, 4, 1)),
        host_refusal("nine-axes", "NOT_SUPPORTED", _set_tensor, (1,) * 9, (1,) * 9),
        host_refusal(
            "too-many-elements", "NOT_SUPPORTED", _set_tensor, (1, 1, 4, 2**30), (1, 1, 2**30, 1)
        ),
    ]
)

"""Cases for cuDNN's host side, which need no GPU: descriptors, output shapes and refusals."""

import functools
from collections.abc import Callable, Iterator
from ctypes import c_double, c_int
from itertools import product
from typing import Any

import numpy as np

import cudnn_ctypes as cudnn
from conformance.numerics import FORMATS, Ints
from conformance.operations.pooling.reference import Geometry
from conformance.options import sizes
from conformance.results import Result
from conformance.targets.base import Target
from cudnn_ctypes import raw
from cudnn_ctypes._arguments import int_array

Probe = Callable[[], tuple[Any, Any]]  # returns what is expected, and what cuDNN says


def judged(probe: Probe, target: Target, needs_gpu: bool = False) -> Result:
    if not (target.name == "cudnn" if needs_gpu else target.has_host_side):
        return Result("", "unsupported", message="this case is for libcudnn's own interface")
    try:
        expected, actual = probe()
    except cudnn.StatusError as error:
        return Result("", "fail", message=f"refused: {error}")
    if expected == actual:
        return Result("", "pass")
    return Result("", "fail", message=f"wrong: expected {expected}, actual {actual}")


def status_of(call: Callable[[], object]) -> str:
    """The class of status that a call returns: SUCCESS, BAD_PARAM or NOT_SUPPORTED."""
    try:
        call()
    except cudnn.StatusError as error:
        return {2: "BAD_PARAM", 3: "NOT_SUPPORTED"}.get(error.status // 1000, error.status_name)
    return "SUCCESS"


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


def _activation(mode: str, coef: float | None, nan: str) -> tuple[Any, Any]:
    activation = cudnn.ActivationDescriptor(mode, coef=coef, nan=nan)
    return (mode, coef, nan), (activation.mode, activation.coef, activation.nan)


def _pooling(mode: str, axes: int, nan: str) -> tuple[Any, Any]:
    settings: Any = {"stride": (3, 1, 2)[:axes], "padding": (0, 2, 1)[:axes], "nan": nan}
    settings["deterministic"] = mode != "max_plain"
    mode, window = mode.removesuffix("_plain"), (4, 5, 6)[:axes]
    pooling = cudnn.PoolingDescriptor(mode, window, **settings)
    settings |= {"mode": mode, "window": window}
    return settings, {name: getattr(pooling, name) for name in settings}


def _output_shape(shape: Ints, window: Ints, stride: Ints, padding: Ints) -> tuple[Any, Any]:
    pooling = cudnn.PoolingDescriptor("max", window, stride=stride, padding=padding)
    tensor, result = cudnn.TensorDescriptor(shape, "float32"), int_array((0,) * len(shape))
    raw.cudnnGetPoolingNdForwardOutputDim(pooling.pointer, tensor.pointer, len(shape), result)
    axes = zip(shape[2:], window, stride, padding, strict=True)
    return [*shape[:2], *(Geometry(*axis, ceil=False).outputs for axis in axes)], list(result)


def _any_tensor() -> cudnn.TensorDescriptor:
    return cudnn.TensorDescriptor((1, 1, 1, 1), "float32")


def _set_tensor(shape: Ints, strides: Ints) -> None:
    tensor, arrays = _any_tensor(), map(int_array, (shape, strides))
    raw.cudnnSetTensorNdDescriptor(tensor.pointer, raw.CUDNN_DATA_FLOAT, len(shape), *arrays)


def _set_pooling(mode: int, window: int, stride: int) -> None:
    pooling = cudnn.PoolingDescriptor("max", (1, 1))
    raw.cudnnSetPooling2dDescriptor(pooling.pointer, mode, 1, window, 1, 0, 0, stride, 1)


def _set_activation(mode: int) -> None:
    activation = cudnn.ActivationDescriptor("relu")
    raw.cudnnSetActivationDescriptor(activation.pointer, mode, 1, c_double(0))


_REFUSALS: dict[str, tuple[str, Callable[[], None]]] = {
    "zero-size": ("BAD_PARAM", lambda: _set_tensor((1, 0, 3, 4), (12, 12, 4, 1))),
    "negative-size": ("BAD_PARAM", lambda: _set_tensor((1, -2, 3, 4), (24, 12, 4, 1))),
    "zero-stride": ("BAD_PARAM", lambda: _set_tensor((1, 2, 3, 4), (24, 0, 4, 1))),
    "nine-axes": ("NOT_SUPPORTED", lambda: _set_tensor((1,) * 9, (1,) * 9)),
    "too-many-elements": ("NOT_SUPPORTED", lambda: _set_tensor((1, 1, 4, 2**30), (1, 1, 2**30, 1))),
    "zero-window": ("BAD_PARAM", lambda: _set_pooling(raw.CUDNN_POOLING_MAX, 0, 1)),
    "zero-pooling-stride": ("BAD_PARAM", lambda: _set_pooling(raw.CUDNN_POOLING_MAX, 2, 0)),
    "pooling-mode": ("BAD_PARAM", lambda: _set_pooling(99, 2, 1)),
    "activation-mode": ("BAD_PARAM", lambda: _set_activation(99)),
}


def _refusal(expected: str, call: Callable[[], None]) -> tuple[Any, Any]:
    return expected, status_of(call)


def _probes() -> Iterator[tuple[str, Callable[..., tuple[Any, Any]], tuple[Any, ...]]]:
    shapes = ("2x3x4", "2x3x4x5", "2x3x4x5x6", "2x2x3x2x2x3x2x2")
    for dtype, shape, layout in product(FORMATS, shapes, ("nchw", "nhwc", "strided")):
        yield f"tensor/{dtype}/{shape}/{layout}", _tensor, (dtype, sizes(shape), layout)
    for layout, strides in ("nchw", (60, 20, 5, 1)), ("nhwc", (60, 1, 15, 3)):
        yield f"tensor/4d/{layout}", _tensor_4d, (layout, strides)
    coefs = {"sigmoid": None, "tanh": None, "relu": None, "clipped_relu": 6.1, "elu": 0.1}
    for nan in "propagate", "ignore":
        for mode, coef in (coefs | {"swish": 1.702}).items():
            yield f"activation/{mode}/{nan}", _activation, (mode, coef, nan)
        modes = ("max", "max_plain", "average_include_padding", "average_exclude_padding")
        for mode, axes in product(modes, (2, 3)):
            yield f"pooling/{mode}/{axes}d/{nan}", _pooling, (mode, axes, nan)
    for text in (
        "1x2x5x5/3x3/2x2/1x1",
        "256x96x55x55/3x3/2x2/0x0",
        "3x2x11x14/3x5/2x3/0x2",
        "1x1x3x2/5x4/1x1/1x2",
        "1x64x16x112x112/1x3x3/2x2x2/0x1x1",
        "1x1x1x2000000000/1x1025/1x7/0x512",
    ):
        yield f"output-shape/{text}", _output_shape, tuple(map(sizes, text.split("/")))
    for name, arguments in _REFUSALS.items():
        yield f"refusal/{name}", _refusal, arguments


HOST_CASES: dict[str, Callable[[Target], Result]] = {
    f"host/{name}": functools.partial(judged, functools.partial(probe, *arguments))
    for name, probe, arguments in _probes()
}

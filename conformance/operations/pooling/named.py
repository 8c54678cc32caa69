"""Pooling's examples, descriptors and refusals. The examples are InfiniTensor's and CUDANet's."""

from itertools import product
from typing import Any

import cudnn_ctypes as cudnn
from conformance.cases.blended import DIRECTIONS
from conformance.cases.numerics import Ints
from conformance.cases.options import sizes
from conformance.judging.examples import ULP, Example
from conformance.judging.probes import host_case, host_refusal, int_array, joined
from conformance.judging.refusals import OTHER_DTYPE, OTHER_LAYOUT, OTHER_SHAPE, refusal
from conformance.operations.pooling.cases import MODES
from conformance.operations.pooling.reference import Geometry
from cudnn_ctypes import raw
from cudnn_ctypes._internal.calls import pooling

_POOLED = "forward/float32/1x2x5x5/window=3/stride=2/padding=1"
_MAXIMA = (6, 8, 9, 16, 18, 19, 21, 23, 24, 31, 33, 34, 41, 43, 44, 46, 48, 49)
_AVERAGES = (
    *(1.333333, 3, 2.666667, 7, 12, 9, 8, 13, 9.333333),
    *(12.44444, 19.666667, 13.777778, 23.666667, 37, 25.666667, 19.111111, 29.666667, 20.444444),
)
_GEOMETRIES = (
    "1x2x5x5/3x3/2x2/1x1",
    "256x96x55x55/3x3/2x2/0x0",
    "3x2x11x14/3x5/2x3/0x2",
    "1x1x3x2/5x4/1x1/1x2",
    "1x64x16x112x112/1x3x3/2x2x2/0x1x1",
    "1x1x1x2000000000/1x1025/1x7/0x512",
)
_FORWARD, _BACKWARD = (pooling.FORMS[direction] for direction in DIRECTIONS)


def _descriptor(mode: str, axes: int, nan: str) -> tuple[Any, Any]:
    settings: Any = {"stride": (3, 1, 2)[:axes], "padding": (0, 2, 1)[:axes], "nan": nan}
    settings["deterministic"] = mode != "max_plain"
    mode, window = mode.removesuffix("_plain"), (4, 5, 6)[:axes]
    made = cudnn.PoolingDescriptor(mode, window, **settings)
    settings |= {"mode": mode, "window": window}
    return settings, {name: getattr(made, name) for name in settings}


def _output_shape(shape: Ints, window: Ints, stride: Ints, padding: Ints) -> tuple[Any, Any]:
    made = cudnn.PoolingDescriptor("max", window, stride=stride, padding=padding)
    tensor, result = cudnn.TensorDescriptor(shape, "float32"), int_array((0,) * len(shape))
    raw.cudnnGetPoolingNdForwardOutputDim(made.pointer, tensor.pointer, len(shape), result)
    axes = zip(shape[2:], window, stride, padding, strict=True)
    return [*shape[:2], *(Geometry(*axis, ceil=False).outputs for axis in axes)], list(result)


def _set_pooling(mode: int, window: int, stride: int) -> None:
    made = cudnn.PoolingDescriptor("max", (1, 1))
    raw.cudnnSetPooling2dDescriptor(made.pointer, mode, 1, window, 1, 0, 0, stride, 1)


def _maximum() -> list[Any]:
    return [cudnn.PoolingDescriptor("max", (1, 1))]


EXAMPLES = {
    "softmax-sum": Example(
        "pool/average_include_padding/forward/float32/1x1x1x10/window=1x10/alpha=10",
        range(10),
        [45],
        4 * 32 * ULP,
    ),
    "max-pooling": Example(f"pool/max/{_POOLED}", range(50), _MAXIMA),
    "average-pooling": Example(
        f"pool/average_include_padding/{_POOLED}", range(50), _AVERAGES, 0, 1e-6
    ),
}
CASES = joined(
    [
        {f"example/{name}": example.run for name, example in EXAMPLES.items()},
        *(
            host_case(f"pooling/{mode}/{axes}d/{nan}", _descriptor, mode, axes, nan)
            for nan, mode, axes in product(("propagate", "ignore"), MODES, (2, 3))
        ),
        *(
            host_case(f"output-shape/{text}", _output_shape, *map(sizes, text.split("/")))
            for text in _GEOMETRIES
        ),
        host_refusal("zero-window", "BAD_PARAM", _set_pooling, raw.CUDNN_POOLING_MAX, 0, 1),
        host_refusal("zero-pooling-stride", "BAD_PARAM", _set_pooling, raw.CUDNN_POOLING_MAX, 2, 0),
        host_refusal("pooling-mode", "BAD_PARAM", _set_pooling, 99, 2, 1),
        refusal("pooling-channels", "BAD_PARAM", _FORWARD, _maximum, out=OTHER_SHAPE),
        refusal("pooling-dtypes", "BAD_PARAM", _FORWARD, _maximum, out=OTHER_DTYPE),
        refusal("pooling-backward-dy-strides", "BAD_PARAM", _BACKWARD, _maximum, dy=OTHER_LAYOUT),
        refusal("pooling-backward-dx-strides", "BAD_PARAM", _BACKWARD, _maximum, out=OTHER_LAYOUT),
        refusal("pooling-backward-dtypes", "BAD_PARAM", _BACKWARD, _maximum, out=OTHER_DTYPE),
    ]
)

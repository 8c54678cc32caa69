"""What a normalization's arrays must be, and what its results then are."""

import math

from cudnn_ctypes._arguments import Ints, choice, working_type
from cudnn_ctypes._device.tensors import Tensor, Tensors, same_dtype, same_shape
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._operations.norm.calls import (
    BY_CHANNEL,
    DATA,
    MODES,
    PARAMETERS,
    RUNNING,
    STATISTICS,
    small_shapes,
)


def expected_tensors(mode: str, inputs: Tensors, outputs: tuple[str, ...]) -> Tensors:
    """Check the inputs, and return every tensor that goes with them, as it would be allocated."""
    choice("mode", mode, MODES)
    data = {name: tensor for name, tensor in inputs.items() if name in DATA}
    shape, dtype, scale = same_shape(data), same_dtype(data), inputs["scale"]
    if dtype.kind == "i":
        raise ArgumentTypeError(f"a norm needs a float dtype, not {dtype}")
    parameters, statistics = _small_shapes(mode, shape, scale.view.shape)
    working, x = working_type(dtype), inputs["x"].view
    is_narrow = mode not in BY_CHANNEL and scale.dtype == dtype
    order = axis_order(len(shape), mode in BY_CHANNEL and x.order[-1] == 1)
    expected = dict.fromkeys(DATA, Tensor(View.packed(shape, order), dtype))
    expected |= dict.fromkeys(
        PARAMETERS, Tensor(View.packed(parameters), dtype if is_narrow else working)
    )
    expected |= dict.fromkeys(STATISTICS + RUNNING, Tensor(View.packed(statistics), working))
    for name, given in inputs.items():
        view, wanted = expected[name]
        if given.dtype != wanted:
            raise ArgumentTypeError(f"{name} is {given.dtype}, but here it must be {wanted}")
        if given.view.shape != view.shape:
            raise ArgumentError(f"{name} has shape {given.view.shape}, but needs {view.shape}")
    if not x.size and any(expected[name].view.size for name in outputs):
        raise ArgumentError(f"x has the shape {shape}, and so no statistics")
    if "running_var" in outputs and x.size == math.prod(statistics):
        raise ArgumentError("a running variance needs more than one value for each channel")
    return expected


def _small_shapes(mode: str, shape: Ints, scale: Ints) -> tuple[Ints, Ints]:
    """The shapes of the parameters and of the statistics, as PyTorch has them."""
    if mode in BY_CHANNEL:
        if len(shape) < 2:
            raise ArgumentError(f"x must have N, C and any spatial axes, not {shape}")
        return shape[1:2], shape[1:2] if mode == "batch" else shape[:2]
    if not scale or shape[-len(scale) :] != scale:
        raise ArgumentError(f"scale has shape {scale}, which is not the end of x's {shape}")
    return scale, small_shapes(mode, shape, len(scale))[1]

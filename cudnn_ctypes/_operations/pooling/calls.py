"""Pooling's calls, legacy and graph, with no regard for their hazards."""

from typing import NamedTuple

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import NAN_OPTIONS, choice
from cudnn_ctypes._device.tensors import Tensor, Tensors
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._graph.backend import TensorLayout, node
from cudnn_ctypes._graph.calls import GraphCall
from cudnn_ctypes._legacy.calls import Blend, BlendedForm
from cudnn_ctypes._legacy.descriptors import Recipe, Setter
from cudnn_ctypes._operations.pooling.windows import Windows

MODES: dict[str, int] = {
    "max": raw.CUDNN_POOLING_MAX_DETERMINISTIC,
    "average_include_padding": raw.CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
    "average_exclude_padding": raw.CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
}
GRAPH_MODES = {
    "max": raw.CUDNN_RESAMPLE_MAXPOOL,
    "average_include_padding": raw.CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING,
    "average_exclude_padding": raw.CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING,
}
FORMS = {
    "forward": BlendedForm("cudnnPoolingForward", ("x", "out")),
    "backward": BlendedForm("cudnnPoolingBackward", ("y", "dy", "x", "out")),
}
POOLED = {"forward": "out", "backward": "y"}  # the tensor that has one element for each window
_GRAPH_FORMS = {
    "forward": ("OPERATION_RESAMPLE_FWD", {"x": "xdesc", "out": "ydesc"}),
    "backward": (
        "OPERATION_RESAMPLE_BWD",
        {"dy": "dydesc", "x": "xdesc", "y": "ydesc", "out": "dxdesc"},
    ),
}


class Settings(NamedTuple):
    mode: str
    windows: Windows
    nan: str = "propagate"
    deterministic: bool = True

    def recipe(self) -> Recipe:
        code, nan = choice("mode", self.mode, MODES), choice("nan", self.nan, NAN_OPTIONS)
        if self.mode == "max" and not self.deterministic:
            code = raw.CUDNN_POOLING_MAX
        window, stride, padding = self.windows
        arguments = code, nan, len(window), window, padding, stride
        return Recipe("Pooling", (Setter("cudnnSetPoolingNdDescriptor", arguments),))


def graph_call(
    direction: str, settings: Settings, tensors: Tensors, blend: Blend, channels_last: bool
) -> GraphCall:
    """A resample node on tensors that are packed, as NCHW or as NHWC."""
    (kind, ports), (x, dtype), windows = _GRAPH_FORMS[direction], tensors["x"], settings.windows
    resample = node(
        "RESAMPLE",
        mode=GRAPH_MODES[settings.mode],
        comp_type=raw.CUDNN_DATA_DOUBLE if dtype.itemsize == 8 else raw.CUDNN_DATA_FLOAT,
        nan_propagation=NAN_OPTIONS[settings.nan],
        padding_mode=raw.CUDNN_NEG_INF_PAD if settings.mode == "max" else raw.CUDNN_ZERO_PAD,
        spatial_dims=len(windows.window),
        window_dims=windows.window,
        strides=windows.stride,
        pre_paddings=windows.padding,
        post_paddings=windows.padding_after(x.shape, tensors[POOLED[direction]].view.shape),
    )
    order, by_uid, nodes = axis_order(len(x.shape), channels_last), {}, {}
    for uid, (name, port) in enumerate(ports.items(), 1):
        view = tensors[name].view  # cuDNN tells the layout by the strides of length-1 axes too
        by_uid[uid] = Tensor(view._replace(strides=View.packed(view.shape, order).strides), dtype)
        nodes[port] = TensorLayout.of(by_uid[uid]).node(uid)
    operation = node(kind, desc=resample, alpha=blend.alpha, beta=blend.beta, **nodes)
    return GraphCall((operation,), by_uid, {})

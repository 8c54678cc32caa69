"""A normalization as data, and its graph, with no regard for the hazards."""

from typing import NamedTuple

import numpy as np

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._device.tensors import Tensor, Tensors
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._graph.backend import TensorLayout, node
from cudnn_ctypes._graph.calls import GraphCall

MODES = {
    "batch": raw.CUDNN_BATCH_NORM,
    "instance": raw.CUDNN_INSTANCE_NORM,
    "layer": raw.CUDNN_LAYER_NORM,
    "rms": raw.CUDNN_RMS_NORM,
}
BY_CHANNEL = ("batch", "instance")  # the other modes have a scale for each element of a row

DATA = ("x", "y", "dy", "dx")
PARAMETERS = ("scale", "bias", "dscale", "dbias")
STATISTICS = ("mean", "inverse_std")
RUNNING = ("running_mean", "running_var")

_PORTS = {
    **{name: f"{name}desc" for name in DATA},
    **{name: f"{name}_desc" for name in (*PARAMETERS, "mean")},
    "inverse_std": "inv_variance_desc",
}


def small_shapes(mode: str, shape: Ints, scale_rank: int) -> tuple[Ints, Ints]:
    """The shapes of the parameters and of the statistics, each with all the axes of x."""
    if mode in BY_CHANNEL:
        channels = (1, shape[1], *[1] * (len(shape) - 2))
        return channels, channels if mode == "batch" else (shape[0], *channels[1:])
    leading = len(shape) - scale_rank
    return (*[1] * leading, *shape[leading:]), (*shape[:leading], *[1] * scale_rank)


class Problem(NamedTuple):
    """One normalization, or with a dy its gradient. All its tensors have one rank, of 4 or more."""

    mode: str
    tensors: Tensors
    epsilon: float
    momentum: float
    training: bool  # otherwise no statistic is written, and a batch norm reads them

    @staticmethod
    def of(
        mode: str, tensors: Tensors, epsilon: float, momentum: float, training: bool
    ) -> "Problem":
        """Give tensors the axes that cuDNN expects. The parameters and statistics are packed."""
        shape = tensors["x"].view.shape
        parameters, statistics = small_shapes(mode, shape, len(tensors["scale"].view.shape))
        axes = [*range(len(shape)), *[None] * (4 - len(shape))]

        def widened(name: str, view: View) -> View:
            if name not in DATA:
                view = view.reshape(parameters if name in PARAMETERS else statistics)
            return view.select(axes)

        wide = {name: Tensor(widened(name, view), dtype) for name, (view, dtype) in tensors.items()}
        return Problem(mode, wide, epsilon, momentum, training)

    @property
    def is_gradient(self) -> bool:
        return "dy" in self.tensors

    def tidied(self, prefers_channels_last: bool) -> dict[str, Tensor]:
        """A tensor with axes of length 1 has both layouts, and cuDNN goes by their strides."""
        x = self.tensors["x"].view
        preferred = prefers_channels_last, not prefers_channels_last
        orders = [axis_order(len(x.shape), last) for last in preferred]
        orders.sort(key=lambda order: not x.is_packed(order))

        def tidy(view: View) -> View:
            packed = (View.packed(view.shape, order) for order in orders if view.is_packed(order))
            return view._replace(strides=next(packed, view.tidied()).strides)

        return {name: Tensor(tidy(view), dtype) for name, (view, dtype) in self.tensors.items()}


def graph_call(problem: Problem) -> GraphCall:
    """The graph of one node that NVIDIA's frontend submits."""
    tensors = problem.tidied(prefers_channels_last=problem.mode in BY_CHANNEL)
    ports = {_PORTS[name]: tensor for name, tensor in tensors.items() if name in _PORTS}
    scalars = {"epsilon_desc": problem.epsilon}
    if problem.is_gradient:
        scalars = {}
    elif "running_mean" in tensors and problem.training:
        scalars["exp_avg_factor_desc"] = problem.momentum
        ports |= {f"{way}_{n}_desc": tensors[n] for way in ("input", "output") for n in RUNNING}
    elif "running_mean" in tensors:  # it takes the inverse_std that goes with running_var
        ports, scalars = ports | {"mean_desc": tensors["running_mean"]}, {}
    uids = {port: uid for uid, port in enumerate([*ports, *scalars], 1)}
    ones = (1,) * len(tensors["x"].view.shape)
    scalar = TensorLayout(ones, ones, np.dtype(np.float32))
    nodes = {port: TensorLayout.of(tensor).node(uids[port]) for port, tensor in ports.items()}
    nodes |= {port: scalar.node(uids[port], is_by_value=True) for port in scalars}
    if problem.is_gradient:
        operation = node("OPERATION_NORM_BACKWARD", mode=MODES[problem.mode], **nodes)
    else:
        phase = raw.CUDNN_NORM_FWD_TRAINING if problem.training else raw.CUDNN_NORM_FWD_INFERENCE
        operation = node("OPERATION_NORM_FORWARD", mode=MODES[problem.mode], phase=phase, **nodes)
    return GraphCall(
        (operation,),
        {uids[port]: tensor for port, tensor in ports.items()},
        {uids[port]: value for port, value in scalars.items()},
    )

"""A convolution as data, and its graph, with no regard for the hazards."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DType, Ints, working_type
from cudnn_ctypes._device.tensors import Tensor, Tensors
from cudnn_ctypes._device.views import View, axis_order
from cudnn_ctypes._errors import ArgumentTypeError
from cudnn_ctypes._graph.backend import Float32, Node, TensorLayout, node
from cudnn_ctypes._graph.calls import GraphCall
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._legacy.calls import Blend
from cudnn_ctypes._operations.convolution.geometry import Geometry

# Each direction's inputs and then its output, with the part that each plays in y = x * w.
PARTS = {
    "forward": {"x": "x", "w": "w", "out": "y"},
    "backward_data": {"dy": "y", "w": "w", "out": "x"},
    "backward_filter": {"dy": "y", "x": "x", "out": "w"},
}
PORTS = {
    "forward": {"x": "x", "w": "w", "y": "y"},
    "backward_data": {"x": "dx", "w": "w", "y": "dy"},
    "backward_filter": {"x": "x", "w": "dw", "y": "dy"},
}
_UIDS = {"x": 1, "w": 2, "y": 3, "bias": 4, "z": 5}
_FIRST_VIRTUAL = 10


class Problem(NamedTuple):
    """One convolution of two or three spatial axes."""

    direction: str
    geometry: Geometry
    tensors: Tensors  # x, w, y, and perhaps a bias with the rank of y, and a z with its shape
    blend: Blend = Blend()
    relu: bool = False
    z_factor: float = 1.0  # z is added before the bias

    @staticmethod
    def of(
        direction: str, geometry: Geometry, tensors: Tensors, blend: Blend, relu: bool = False
    ) -> "Problem":
        """Give tensors the axes and strides that cuDNN expects. A bias has one axis here."""
        views = {name: tensors[name].view for name in "xwyz" if name in tensors}
        if len(geometry.stride) == 1:  # cuDNN has no 1-D convolution
            geometry = geometry.with_unit_axis()
            views = {name: view.select((0, 1, None, 2)) for name, view in views.items()}
        rank = len(geometry.stride) + 2
        if "bias" in tensors:
            views["bias"] = tensors["bias"].view.select((None, 0, *[None] * (rank - 2)))
        # A tensor with axes of length 1 has both layouts, and cuDNN goes by their strides.
        orders = [axis_order(rank, channels_last) for channels_last in (False, True)]
        if tensors["x"].dtype.kind == "i":
            orders.reverse()
        orders.sort(key=lambda order: -sum(view.is_packed(order) for view in views.values()))
        tidy = {name: Tensor(_tidied(v, orders), tensors[name].dtype) for name, v in views.items()}
        return Problem(direction, geometry, tidy, blend, relu)

    def __hash__(self) -> int:
        return hash((self.direction, self.geometry, *self.tensors.values()))

    @property
    def dtype(self) -> DType:
        return self.tensors["x"].dtype

    @property
    def is_fused(self) -> bool:
        return self.relu or "bias" in self.tensors

    def unfused(self) -> "Problem":
        return self._replace(tensors={name: self.tensors[name] for name in "xwy"}, relu=False)

    def shape(self, name: str) -> Ints:
        return self.tensors[name].view.shape


def _tidied(view: View, orders: list[Ints]) -> View:
    for order in orders:
        if view.is_packed(order):
            return view._replace(strides=View.packed(view.shape, order).strides)
    return view.tidied()


def sum_type(dtype: DType) -> Any:
    """The type in which products are added."""
    names = {"float64": "DOUBLE", "int8": "INT32"}
    return getattr(raw, f"CUDNN_DATA_{names.get(dtype.name, 'FLOAT')}")


def checked_tf32(tf32: Any) -> bool:
    if tf32 not in (False, True):
        raise ArgumentTypeError(f"tf32 must be True or False, not {tf32!r}")
    return bool(tf32)


def keeps_precision(engine: Engine, dtype: DType, tf32: bool) -> bool:
    """Whether an engine multiplies the inputs as they are, or as TF32 where that is allowed."""
    rounding = {"DOWN_CONVERT_INPUTS"} | (
        {"TENSOR_CORE"} if dtype == "float32" and not tf32 else set()
    )
    return not engine.numerical_notes & rounding


def graph_call(problem: Problem) -> GraphCall:
    """The graph that frameworks submit. Its blend comes before any bias or ReLU."""
    direction, geometry, tensors, blend, *_ = problem
    by_uid = {_UIDS[name]: tensor for name, tensor in tensors.items()}
    nodes = {name: _node(name, tensor) for name, tensor in tensors.items()}
    sums = _between(tensors["y"], 0) if problem.is_fused else nodes["y"]
    settings = node(
        "CONVOLUTION",
        comp_type=sum_type(problem.dtype),
        conv_mode=raw.CUDNN_CROSS_CORRELATION,
        spatial_dims=len(geometry.stride),
        filter_strides=geometry.stride,
        pre_paddings=geometry.before,
        post_paddings=geometry.after,
        dilations=geometry.dilation,
    )
    operands = nodes | {"y": sums}
    ports = {port: operands[name] for name, port in PORTS[direction].items()}
    kind = f"OPERATION_CONVOLUTION_{direction.upper()}"
    alpha, beta = map(float if problem.dtype.itemsize == 8 else Float32, blend)
    convolution = node(kind, conv_desc=settings, alpha=alpha, beta=beta, **ports)
    return GraphCall((convolution, *_ending(sums, tensors, problem)), by_uid, {})


def bias_call(problem: Problem) -> GraphCall:
    """A pass of its own that adds the bias to a packed, channels-last y, and applies any ReLU.

    Only the last two axes serve: cuDNN's pointwise engine does not broadcast along the first.
    """
    (y, dtype), bias = problem.tensors["y"], problem.tensors["bias"].view
    shapes = (1, y.size // bias.size, bias.size), (1, 1, bias.size)
    tensors = {
        name: Tensor(view._replace(shape=shape, strides=View.packed(shape).strides), dtype)
        for name, view, shape in zip(("y", "bias"), (y, bias), shapes, strict=True)
    }
    operations = _ending(_node("x", tensors["y"]), tensors, problem)
    by_uid = {_UIDS[name]: tensor for name, tensor in (tensors | {"x": tensors["y"]}).items()}
    return GraphCall(tuple(operations), by_uid, {})


def _ending(sums: Node, tensors: Tensors, problem: Problem) -> Iterator[Node]:
    """The nodes that lead from the sums to y."""
    y = tensors["y"]
    steps: list[tuple[str, dict[str, Any]]] = []
    if "z" in tensors:
        steps.append(("ADD", {"bdesc": _node("z", tensors["z"]), "alpha2": problem.z_factor}))
    steps += [("ADD", {"bdesc": _node("bias", tensors["bias"])})] if "bias" in tensors else []
    steps += [("RELU_FWD", {})] if problem.relu else []
    for count, (mode, more) in enumerate(steps, 1):
        settings = node(
            "POINTWISE",
            mode=getattr(raw, f"CUDNN_POINTWISE_{mode}"),
            math_prec=sum_type(working_type(y.dtype)),
            nan_propagation=raw.CUDNN_PROPAGATE_NAN,
        )
        result = _node("y", y) if count == len(steps) else _between(y, count)
        yield node("OPERATION_POINTWISE", pw_descriptor=settings, xdesc=sums, ydesc=result, **more)
        sums = result


def _node(name: str, tensor: Tensor) -> Node:
    return TensorLayout.of(tensor).node(_UIDS[name])


def _between(y: Tensor, nth: int) -> Node:
    return TensorLayout(*y.view[:2], working_type(y.dtype)).node(
        _FIRST_VIRTUAL + nth, is_virtual=True
    )

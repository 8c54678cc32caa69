"""Activations on any GPU array."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

from cudnn_ctypes._arguments import NAN_OPTIONS, DType, Ints, choice
from cudnn_ctypes._calls import Call
from cudnn_ctypes._descriptors import ActivationDescriptor
from cudnn_ctypes._dispatch import Job, Operation, dispatch, same_shape
from cudnn_ctypes._errors import ArgumentTypeError, UnsupportedError
from cudnn_ctypes._graph import formulas
from cudnn_ctypes._graph.nodes import Node
from cudnn_ctypes._graph.pointwise import GraphPointwise
from cudnn_ctypes._modes import LEGACY_ACTIVATIONS, coefficients
from cudnn_ctypes._repair import Repair
from cudnn_ctypes._views import View, simplified
from cudnn_ctypes._work import LAUNCH_BOUND, Work, power_of_two_within

EXACT_MODES = ("relu", "clipped_relu")
LEAST_FOR_FORMULA = 2**22  # elements in a one-shot call


def activation(
    x: Any,
    mode: str,
    *,
    coef: float | Sequence[float] | None = None,
    nan: str = "propagate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: str | None = None,
) -> Any:
    """Compute `out = alpha * f(x) + beta * out`, element by element, and return `out`.

    Parameters
    ----------
    x : GPU array
        Of any rank and layout.
    mode : str
        sigmoid, tanh, relu, clipped_relu, elu or swish; or, through the graph API, identity,
        abs, softplus, leaky_relu, power, scaled_tanh, exp or gelu.
    coef : float or tuple, optional
        The mode's parameters: the ceiling, ELU's alpha, swish's beta, the leaky slope,
        (a, b, g) for `(a + b x) ** g`, or (a, b) for `b tanh(a x)`.
    nan : "propagate" or "ignore"
        With "ignore", relu and clipped_relu turn NaN into 0.
    out : GPU array, optional
        It may be `x`. By default, a new array in the layout of `x`: CuPy's or PyTorch's if `x`
        is, and otherwise a `DeviceArray`.
    stream : optional
        By default, the current stream of the arrays' library.
    engine : "legacy" or "graph", optional
        Either gives cuDNN's own bits. By default, its wrong values are avoided or repaired.
    """
    return dispatch((FORWARD, alpha, beta, engine, mode, coef, nan), (x, out), stream)


def activation_backward(
    dy: Any,
    x: Any,
    y: Any,
    mode: str,
    *,
    coef: float | Sequence[float] | None = None,
    nan: str = "propagate",
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    stream: Any = None,
    engine: str | None = None,
) -> Any:
    """Compute `out = alpha * dy * f'(x) + beta * out`, where `y = f(x)`. See `activation`."""
    return dispatch((BACKWARD, alpha, beta, engine, mode, coef, nan), (dy, x, y, out), stream)


@dataclass(frozen=True, kw_only=True)
class LegacyActivation(Work):
    descriptor: ActivationDescriptor
    mode: str
    coef: tuple[float, ...]
    # On large arrays this is cheaper than a repair. Its plans are compiled for one size each, so
    # it gets only the powers of two, of which there are few.
    formula: Node | None = None

    def repair(self) -> Repair | None:
        backward = len(self.views) == 4
        if not _is_flawed(self.mode, backward):
            return None
        kernel, x = (f"{self.mode}_gradient", 1) if backward else (self.mode, 0)
        return Repair("activation", kernel, x, self.coef, simplified)

    def parts(self) -> Sequence[Work]:
        size = self.views[-1].size
        is_flat = all(view.strides == (1,) for view in self.views)
        if not (self.formula and is_flat and size >= LEAST_FOR_FORMULA):
            return super().parts()
        head, rest = self.divided(0, power_of_two_within(size))
        common = {field.name: getattr(head, field.name) for field in fields(Work)}
        return [next(GraphPointwise.variants(self.formula, True, False, common)), rest]

    def staging(self) -> Sequence[Ints | None]:
        views = simplified(self.views)
        # The gradient takes one layout for all four tensors, and strides work up to rank 5.
        alike = len(views) == 2 or len({view.strides for view in views}) == 1
        if alike and len(views[0].shape) <= 5 and all(view.ascending for view in views):
            return super().staging()
        order = self.views[-1].order
        return [None if view.is_packed(order) else order for view in self.views]

    def calls(self) -> Iterable[Call]:
        *inputs, out = simplified(self.views)
        if len(inputs) == 1:
            yield self.legacy_call("cudnnActivationForward", (self.descriptor,), (*inputs, out))
        else:
            dy, x, y = inputs
            yield self.legacy_call("cudnnActivationBackward", (self.descriptor,), (y, dy, x, out))


def _is_flawed(mode: str, backward: bool) -> bool:
    """Whether the legacy call gives wrong values."""
    return mode == "swish" or (mode == "elu" and not backward)


def _job(inputs: Sequence[View], dtype: DType, mode: str, coef: Any, nan: str) -> Job:
    backward = len(inputs) == 3
    named = dict(zip(("dy", "x", "y") if backward else ("x",), inputs, strict=True))
    values = coefficients(mode, coef, dtype)
    choice("nan", nan, NAN_OPTIONS)
    if dtype.kind == "i" and (backward or mode not in EXACT_MODES):
        raise ArgumentTypeError("int8 has a meaning only in the forward relu and clipped_relu")
    # The legacy gradient of ELU goes by the sign of y, so it needs a positive alpha.
    has_legacy = mode in LEGACY_ACTIVATIONS and not (backward and mode == "elu" and values[0] <= 0)
    has_graph = dtype.kind != "i" and dtype.itemsize <= 4

    def works(engine: str | None, bound: bool, **common: Any) -> Iterator[Work]:
        common["views"] = simplified(common["views"])

        def legacy(**more: Any) -> Work:
            if not has_legacy:
                what = "elu's gradient for coef <= 0" if mode == "elu" else mode
                raise UnsupportedError(f"the legacy call lacks {what}: use the graph API")
            descriptor = ActivationDescriptor(mode, coef=values[0] if values else None, nan=nan)
            return LegacyActivation(descriptor=descriptor, mode=mode, coef=values, **common, **more)

        def formula(native: bool = False) -> Node:
            return formulas.build(mode, values, nan, backward, dtype.itemsize == 4, native)

        def graph(native: bool, timed: bool) -> Iterator[Work]:
            if not has_graph:
                raise UnsupportedError(f"{mode} through the graph API has no engine for {dtype}")
            yield from GraphPointwise.variants(formula(native), bound, timed, common)

        is_large = bound and inputs[0].size >= LAUNCH_BOUND
        if engine == "graph" or (engine is None and not has_legacy):
            yield from graph(native=engine == "graph", timed=is_large)
            return
        may_use_formula = engine is None and has_graph
        rivals, is_flawed = bound and may_use_formula, _is_flawed(mode, backward)
        has_far_tail = mode == "sigmoid" and not backward and dtype.name != "float16"
        if rivals and (is_flawed or has_far_tail):
            yield from graph(native=False, timed=is_large)
            yield legacy(last_resort=True)  # it is slower, and may give 0 too early
            return
        if may_use_formula and is_flawed and inputs[0].size >= LEAST_FOR_FORMULA:
            yield legacy(formula=formula())
        yield legacy()
        # Otherwise a formula competes only where it is as close as the legacy call.
        if rivals and is_large and (dtype.itemsize == 2 or mode in EXACT_MODES):
            yield from graph(native=False, timed=True)

    return Job(same_shape(**named), named["x"].order, works)


FORWARD = Operation(["x"], ["x"], _job)
BACKWARD = Operation(["dy", "x", "y"], ["dy", "x", "y"], _job)

"""Activations on any GPU array."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cudnn_ctypes._arguments import NAN_OPTIONS, choice
from cudnn_ctypes._device.tensors import Tensor, Tensors, same_dtype, same_shape
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentTypeError, UnsupportedError
from cudnn_ctypes._execution import tasks
from cudnn_ctypes._execution.blended import OUT, BlendedFunction
from cudnn_ctypes._execution.dispatch import dispatch
from cudnn_ctypes._execution.tasks import Placement, Task, flattened
from cudnn_ctypes._operations.activation import formulas, hazards, legacy
from cudnn_ctypes._operations.activation.calls import LEGACY_MODES, coefficients
from cudnn_ctypes._operations.activation.expressions import Expression
from cudnn_ctypes._operations.activation.graph import TIMED_CONFIGS, GraphActivation

EXACT_MODES = ("relu", "clipped_relu")


class Options(NamedTuple):
    mode: str
    coef: Any
    nan: str
    alpha: float
    beta: float
    engine: str | None


class _Activation(BlendedFunction[Options]):
    options_type = Options
    is_elementwise = True

    def results(self, inputs: Tensors, options: Options) -> Tensors:
        dtype = same_dtype(inputs)
        coefficients(options.mode, options.coef, dtype)
        choice("nan", options.nan, NAN_OPTIONS)
        if dtype.kind == "i" and (self is BACKWARD or options.mode not in EXACT_MODES):
            raise ArgumentTypeError("int8 has a meaning only in the forward relu and clipped_relu")
        return {OUT: Tensor(View.packed(same_shape(inputs), inputs["x"].view.order), dtype)}

    def candidates(self, placement: Placement, options: Options, bound: bool) -> Iterator[Task]:
        shared = self.task_fields(replace(placement, views=flattened(placement.views)), options)
        mode, engine, dtype = options.mode, options.engine, placement.dtypes[OUT]
        coef, size = coefficients(mode, options.coef), placement.views[OUT].size
        is_garbled = self is BACKWARD and bool(coef) and hazards.garbles_gradient(mode, coef[0])
        has_legacy = mode in LEGACY_MODES and not is_garbled
        has_graph = dtype.kind != "i" and dtype.itemsize <= 4
        is_timed = bound and size >= tasks.LAUNCH_BOUND

        def through_legacy(**more: Any) -> Task:
            if not has_legacy:
                what = "elu's gradient for coef <= 0" if is_garbled else mode
                raise UnsupportedError(f"the legacy call lacks {what}: use the graph API")
            return legacy.LegacyActivation(mode=mode, coef=coef, nan=options.nan, **shared, **more)

        def formula() -> Expression:
            is_float32, is_native = dtype.itemsize == 4, engine == "graph"
            return formulas.build(mode, coef, options.nan, self.direction, is_float32, is_native)

        def through_graph() -> Iterator[Task]:
            if not has_graph:
                raise UnsupportedError(f"{mode} through the graph API has no engine for {dtype}")
            for nth in range(TIMED_CONFIGS if is_timed else 1):
                yield GraphActivation(formula=formula(), tiled=not bound, nth=nth, **shared)

        if engine == "graph" or (engine is None and not has_legacy):
            yield from through_graph()
            return
        may_use_formula = engine is None and has_graph
        is_wrong = hazards.gives_wrong_values(mode, self.direction)
        has_far_tail = mode == "sigmoid" and self is FORWARD and dtype.name != "float16"
        if may_use_formula and bound and (is_wrong or has_far_tail):
            yield from through_graph()
            yield through_legacy(last_resort=True)  # it is slower, and may give 0 too early
            return
        if may_use_formula and is_wrong and size >= legacy.LEAST_FOR_FORMULA:
            yield through_legacy(formula=formula())
        yield through_legacy()
        # Otherwise a formula competes only where it is as close as the legacy call.
        if may_use_formula and is_timed and (dtype.itemsize == 2 or mode in EXACT_MODES):
            yield from through_graph()


FORWARD = _Activation("forward", ["x"], in_place=["x"])
BACKWARD = _Activation("backward", ["dy", "x", "y"], in_place=["dy", "x", "y"])


@FORWARD.public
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
        abs, softplus, leaky_relu, power, scaled_tanh, exp, gelu or gelu_tanh.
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
    options = mode, coef, nan, alpha, beta, engine
    return dispatch(FORWARD, options, [x, out], stream)[-1]


@BACKWARD.public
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
    options = mode, coef, nan, alpha, beta, engine
    return dispatch(BACKWARD, options, [dy, x, y, out], stream)[-1]

"""Normalization on any GPU array."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from cudnn_ctypes._arguments import real
from cudnn_ctypes._device.tensors import Tensor, Tensors
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError
from cudnn_ctypes._execution.dispatch import dispatch
from cudnn_ctypes._execution.function import ArrayFunction
from cudnn_ctypes._execution.tasks import Placement, Task
from cudnn_ctypes._operations.norm.calls import BY_CHANNEL, RUNNING, STATISTICS
from cudnn_ctypes._operations.norm.checks import expected_tensors
from cudnn_ctypes._operations.norm.choice import tasks_for
from cudnn_ctypes._operations.norm.tasks import Norm

_OPTIONAL = ("bias", *STATISTICS, *RUNNING)


class Options(NamedTuple):
    mode: str
    epsilon: float
    engine: int | str | None
    momentum: float = 0.0


class _Norm(ArrayFunction[Options]):
    """One set of inputs and outputs. Running statistics are written, and not returned."""

    options_type = Options

    def __init__(self, direction: str, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
        super().__init__(direction, inputs, outputs, in_place={})
        self.returned_names = tuple(name for name in outputs if name not in RUNNING)

    def called_with(self, given: dict[str, Any]) -> tuple["_Norm", dict[str, Any]]:
        present = [given.get(name) is not None for name in _OPTIONAL]
        function = _variant(self.direction, str(given["mode"]), given.get("training"), *present)
        kept = {name: given[name] for name in (*function.inputs, *Options._fields) if name in given}
        running = [given.get(name) for name in RUNNING]
        outputs = function.all_outputs(given["out"], *running)
        return function, kept | {"out": outputs, "stream": given["stream"]}

    def unpacked(self, out: Any) -> tuple[Any, ...]:
        return tuple(out)  # `called_with` has done it

    def all_outputs(self, out: Any, *running: Any) -> tuple[Any, ...]:
        outputs = super().unpacked(out)
        return outputs + running if len(outputs) < len(self.outputs) else outputs

    def updated(self, options: Options) -> Mapping[str, str]:
        return {name: "training" for name in RUNNING if name in self.outputs}

    def results(self, inputs: Tensors, options: Options) -> Tensors:
        expected = expected_tensors(options.mode, inputs, self.outputs)
        if not 0 <= real("epsilon", options.epsilon, inputs["x"].dtype) < float("inf"):
            raise ArgumentError(f"epsilon must be finite and not negative, not {options.epsilon}")
        if not 0 <= real("momentum", options.momentum) <= 1:
            raise ArgumentError(f"momentum must be from 0 to 1, not {options.momentum}")
        return {name: expected[name] for name in self.outputs}

    def candidates(self, placement: Placement, options: Options, bound: bool) -> Iterator[Task]:
        mode, views, dtypes = options.mode, dict(placement.views), dict(placement.dtypes)
        # Only the forward layer and RMS norms, and an inference, can do without statistics.
        needs_them = "dy" in views or (mode in BY_CHANNEL and "running_mean" not in views)
        unsaved = _statistics(mode) if needs_them and "inverse_std" not in views else ()
        inputs = {name: Tensor(views[name], dtypes[name]) for name in self.inputs}
        for name in unsaved:
            views[name], dtypes[name] = expected_tensors(mode, inputs, ())[name]
        task = Norm(
            **vars(replace(placement, views=views, dtypes=dtypes)),
            mode=mode,
            epsilon=float(options.epsilon),
            momentum=float(options.momentum),
            engine=0,
            unsaved=unsaved,
        )
        return tasks_for(task, options.engine)


def _statistics(mode: str) -> tuple[str, ...]:
    return ("inverse_std",) if mode == "rms" else STATISTICS


@functools.lru_cache(256)
def _variant(direction: str, mode: str, training: Any, *present: bool) -> _Norm:
    """The function for a call in which some of the `_OPTIONAL` arrays are present."""
    given = tuple(name for name, is_there in zip(_OPTIONAL, present, strict=True) if is_there)
    if direction == "backward":
        if given not in ((), _statistics(mode)):
            wanted = " and ".join(_statistics(mode))
            hint = ": name it, as inverse_std=" * (mode == "rms")
            raise ArgumentError(
                f"the {mode} norm's gradient takes {wanted}, or no statistics{hint}"
            )
        outputs = ("dx", "dscale") if mode == "rms" else ("dx", "dscale", "dbias")
        return _Norm(direction, ("dy", "x", "scale", *given), outputs)
    bias, running = given[:1] if "bias" in given else (), tuple(n for n in given if n in RUNNING)
    if training not in (False, True):
        raise ArgumentTypeError(f"training must be True or False, not {training!r}")
    if mode in BY_CHANNEL and not bias:
        raise ArgumentError(f"the {mode} norm needs a bias")
    if mode == "rms" and bias:
        raise ArgumentError("the rms norm has no bias")
    if running and (mode != "batch" or running != RUNNING):
        raise ArgumentError("running_mean and running_var go together, and with the batch norm")
    if training:
        return _Norm(direction, ("x", "scale", *bias), ("y", *_statistics(mode), *running))
    return _Norm(direction, ("x", "scale", *bias, *running), ("y",))


FORWARD, BACKWARD = _Norm("forward", (), ()), _Norm("backward", (), ())


@FORWARD.public
def norm(
    x: Any,
    mode: str,
    scale: Any,
    bias: Any = None,
    *,
    epsilon: float = 1e-5,
    training: bool = False,
    running_mean: Any = None,
    running_var: Any = None,
    momentum: float = 0.1,
    out: Any = None,
    stream: Any = None,
    engine: int | str | None = None,
) -> Any:
    """Compute `y = (x - mean) * inverse_std * scale + bias`, and return y.

    `inverse_std` is 1 / sqrt(variance + epsilon). The RMS norm subtracts no mean.

    Parameters
    ----------
    mode : str
        "batch" normalizes each channel of an x with the axes N, C, ..., and "instance" each
        channel of each image. "layer" and "rms" normalize over the last axes, which `scale` has.
    scale, bias : GPU arrays
        float32, or float64 for a float64 x. For "layer" and "rms" they may have the dtype of x.
        "layer" may do without a bias, and "rms" has none.
    training : bool
        Return (y, mean, inverse_std), or for "rms" (y, inverse_std). `out` is then such a tuple.
    running_mean, running_var : GPU arrays, optional
        For "batch". In training they move towards the batch's mean and unbiased variance by the
        share `momentum`, in place. Otherwise they stand in for the batch's own statistics.
    engine : optional
        "graph", an engine's number or configuration, "legacy", or such as "legacy_spatial".

    See `activation` for the other parameters.
    """
    present = bias is not None, False, False, running_mean is not None, running_var is not None
    function = _variant("forward", str(mode), training, *present)
    count = len(function.inputs)
    arrays = [x, scale, bias, running_mean, running_var][:count]
    arrays += function.all_outputs(out, running_mean, running_var)
    dispatch(function, (mode, epsilon, engine, momentum), arrays, stream)
    return function.returned(arrays[count:])


@BACKWARD.public
def norm_backward(
    dy: Any,
    x: Any,
    mode: str,
    scale: Any,
    mean: Any = None,
    inverse_std: Any = None,
    *,
    epsilon: float = 1e-5,
    out: Any = None,
    stream: Any = None,
    engine: int | str | None = None,
) -> Any:
    """Return the gradients (dx, dscale, dbias) of a `norm` in training, or for "rms" the first two.

    `mean` and `inverse_std` are those that it returned. Without them, they are computed again.
    """
    present = False, mean is not None, inverse_std is not None, False, False
    function = _variant("backward", str(mode), None, *present)
    saved = [array for array in (mean, inverse_std) if array is not None]
    arrays = [dy, x, scale, *saved, *function.all_outputs(out)]
    dispatch(function, (mode, epsilon, engine), arrays, stream)
    return function.returned(arrays[len(function.inputs) :])

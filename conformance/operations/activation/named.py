"""The activations' examples, descriptors and refusals.

The examples come from a minimal cuDNN program, CUDANet, Intel's SYCL tests and AMD MIOpen's
activation descriptor.
"""

import functools
from itertools import product
from typing import Any

import numpy as np

import cudnn_ctypes as cudnn
from conformance.cases.blended import DIRECTIONS, OUT
from conformance.cases.case import Arrays, Case
from conformance.cases.ids import parse
from conformance.cases.numerics import Array
from conformance.judging.checks import run_case
from conformance.judging.examples import ULP, Example
from conformance.judging.finding import Finding
from conformance.judging.probes import host_case, host_refusal, joined
from conformance.judging.refusals import INT32, OTHER_DTYPE, OTHER_LAYOUT, OTHER_SHAPE, refusal
from conformance.operations.softmax.named import EXPONENTIALS, LOGITS
from conformance.results import Result
from conformance.targets.base import Target
from cudnn_ctypes import raw
from cudnn_ctypes._internal.calls import activation

_TANH = "activation/tanh/forward/float32"
_SIGMOID = "activation/sigmoid/forward/float32"
_RAMP = np.arange(-5.0, 5.0)
# MIOpen's ten modes, each blended and at an element offset into every buffer.
_MIOPEN = (
    *("identity", "sigmoid", "scaled_tanh", "relu", "softplus"),
    *("abs", "power", "clipped_relu", "leaky_relu", "elu"),
)
_COEFS = {
    "sigmoid": None,
    "tanh": None,
    "relu": None,
    "clipped_relu": 6.1,
    "elu": 0.1,
    "swish": 1.702,
}
_FORWARD, _BACKWARD = (activation.FORMS[direction] for direction in DIRECTIONS)


def _tanh_inputs() -> Array:
    steps = np.concatenate([[-100], np.full(2100, 0.1)]).astype(np.float32)
    x = steps.cumsum(dtype=np.float32)
    return x[x < 100]


def _tanh_lanes(target: Target) -> Result:
    """Each value alone, and repeated in 16 lanes, must give the same bits."""
    x, alone = _tanh_inputs(), []

    def keep(outputs: Arrays) -> list[Finding]:
        alone.append(outputs[OUT].ravel().view(np.uint32)[0])
        return []

    def same_bits(outputs: Arrays) -> list[Finding]:
        differs = (outputs[OUT].reshape(-1, 16).view(np.uint32) != np.array(alone)[:, None]).any(
            axis=1
        )
        text = f"input: x = {x[differs.argmax()]} gives other bits alone than in 16 lanes"
        return [Finding("unrepeatable", text)] if differs.any() else []

    single = parse(f"{_TANH}/1x1x1x1")
    for value in x:
        result = run_case(single, target, {"x": value}, keep)
        if result.status not in ("pass", "known"):
            result.deviation = None  # the other values go unchecked, so no limit can excuse it
            return result
    lanes = parse(f"{_TANH}/1x1x{x.size}x16")
    return run_case(lanes, target, {"x": x[:, None]}, same_bits)


def _miopen(mode: str, direction: str) -> Case:
    placed = "in=offset/out=offset/alpha=0.75/beta=0.5"
    return parse(f"activation/{mode}/{direction}/float32/2x3x4x5/{placed}")


def _descriptor(mode: str, coef: float | None, nan: str) -> tuple[Any, Any]:
    made = cudnn.ActivationDescriptor(mode, coef=coef, nan=nan)
    return (mode, coef, nan), (made.mode, made.coef, made.nan)


def _with_mode(code: int) -> list[Any]:
    made = cudnn.ActivationDescriptor("relu")
    raw.cudnnSetActivationDescriptor(made.pointer, code, raw.CUDNN_PROPAGATE_NAN, 0)
    return [made]


_tanh = functools.partial(_with_mode, raw.CUDNN_ACTIVATION_TANH)
_identity = functools.partial(_with_mode, raw.CUDNN_ACTIVATION_IDENTITY)
EXAMPLES = {
    "sigmoid": Example(f"{_SIGMOID}/1x1x1x10", _RAMP, 1 / (1 + np.exp(-_RAMP)), 1e-6),
    "sigmoid-saturation": Example(f"{_SIGMOID}/1x1x1x3", (-100, 0, 100), (0, 0.5, 1), 1e-5),
    "softmax-exponentials": Example(
        "activation/exp/forward/float32/1x6x1x1", LOGITS, EXPONENTIALS, 0, (8 + 0.5) * ULP
    ),
    "tanh-sweep": Example(
        f"{_TANH}/1x1x1x2001", _tanh_inputs(), np.tanh(_tanh_inputs().astype(float)), 1e-6
    ),
}
CASES = joined(
    [
        {f"example/{name}": example.run for name, example in EXAMPLES.items()},
        {"example/tanh-lanes": _tanh_lanes},
        {
            f"example/miopen-{mode}-{way}": functools.partial(run_case, _miopen(mode, way))
            for mode, way in product(_MIOPEN, DIRECTIONS)
        },
        *(
            host_case(f"activation/{mode}/{nan}", _descriptor, mode, coef, nan)
            for nan, (mode, coef) in product(("propagate", "ignore"), _COEFS.items())
        ),
        host_refusal("activation-mode", "BAD_PARAM", _with_mode, 99),
        refusal("activation-identity", "BAD_PARAM", _FORWARD, _identity),
        refusal("activation-shapes", "BAD_PARAM", _FORWARD, _tanh, out=OTHER_SHAPE),
        refusal("activation-dtypes", "BAD_PARAM", _FORWARD, _tanh, out=OTHER_DTYPE),
        refusal("activation-int32", "NOT_SUPPORTED", _FORWARD, _tanh, x=INT32, out=INT32),
        refusal("activation-backward-shapes", "NOT_SUPPORTED", _BACKWARD, _tanh, out=OTHER_SHAPE),
        refusal("activation-backward-strides", "NOT_SUPPORTED", _BACKWARD, _tanh, dy=OTHER_LAYOUT),
        refusal("activation-backward-dtypes", "NOT_SUPPORTED", _BACKWARD, _tanh, out=OTHER_DTYPE),
    ]
)

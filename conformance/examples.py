"""The reference examples: public programs, judged by their own tolerance and by the suite's.

The inputs and listed values come from a minimal cuDNN program, CUDANet, Intel's SYCL tests,
InfiniTensor and AMD MIOpen's activation descriptor.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from conformance.case import Case
from conformance.checks import run_case
from conformance.defects.signature import Finding
from conformance.ids import parse
from conformance.numerics import FORMATS, Array
from conformance.operations.softmax import reference as softmax
from conformance.results import Result
from conformance.targets.base import Target


class Example(NamedTuple):
    like: str  # the id that the case has, but for its input
    x: Any
    listed: Any
    absolute: Any = 0.0
    relative: float = 0.0

    def run(self, target: Target) -> Result:
        case = parse(self.like)
        x = np.asarray(self.x, np.float32).reshape(case.shape)
        return run_case(case, target, {"x": x}, self.compare)

    def compare(self, output: Array) -> list[Finding]:
        actual, listed = output.ravel().astype(float), np.ravel(self.listed)
        close = abs(actual - listed) <= self.absolute + self.relative * abs(listed)
        if close.all():
            return []
        at = int(close.argmin())
        text = f"at {at}, the example lists {listed[at]}, and the actual value is {actual[at]}"
        return [Finding("example", f"{text}\ninput: x = {np.ravel(self.x)[:50].tolist()}")]


def _tanh_inputs() -> Array:
    steps = np.concatenate([[-100], np.full(2100, 0.1)]).astype(np.float32)
    x = steps.cumsum(dtype=np.float32)
    return x[x < 100]


def _tanh_lanes(target: Target) -> Result:
    """Each value alone, and repeated in 16 lanes, must give the same bits."""
    x, alone = _tanh_inputs(), []

    def keep(output: Array) -> list[Finding]:
        alone.append(output.ravel().view(np.uint32)[0])
        return []

    def same_bits(output: Array) -> list[Finding]:
        differs = (output.reshape(-1, 16).view(np.uint32) != np.array(alone)[:, None]).any(axis=1)
        text = f"input: x = {x[differs.argmax()]} gives other bits alone than in 16 lanes"
        return [Finding("unrepeatable", text)] if differs.any() else []

    single = parse(f"{_TANH}/1x1x1x1")
    for value in x:
        result = run_case(single, target, {"x": value}, keep)
        if result.status not in ("pass", "known"):
            return result
    lanes = parse(f"{_TANH}/1x1x{x.size}x16")
    return run_case(lanes, target, {"x": x[:, None]}, same_bits)


_TANH = "activation/tanh/forward/float32"
_SIGMOID = "activation/sigmoid/forward/float32"
_POOLED = "forward/float32/1x2x5x5/window=3/stride=2/padding=1"
_LOGITS = (22.496, 36.9006, 30.9904, 28.4213, 26.4541, 31.7887)
_EXPONENTIALS = np.array(
    [5886928896, 1.06102872080384e16, 28771323215872, 2204012904448, 308226162688, 63922983927808]
)
_ULP = 2.0**-23
_MAXIMA = (6, 8, 9, 16, 18, 19, 21, 23, 24, 31, 33, 34, 41, 43, 44, 46, 48, 49)
_AVERAGES = (
    *(1.333333, 3, 2.666667, 7, 12, 9, 8, 13, 9.333333),
    *(12.44444, 19.666667, 13.777778, 23.666667, 37, 25.666667, 19.111111, 29.666667, 20.444444),
)
_RAMP = np.arange(-5.0, 5.0)


def _softmax(algorithm: str) -> Example:
    """The suite's bound, and half an ULP each for a listed value, their sum and the output."""
    x = np.array(_LOGITS, np.float32).astype(float)
    bound = softmax.forward(algorithm, x, (0,), FORMATS["float32"]).error
    like = f"softmax/{algorithm}/forward/float32/1x6x1x1"
    return Example(like, _LOGITS, _EXPONENTIALS / _EXPONENTIALS.sum(), bound, 1.5 * _ULP)


LISTED = {
    "sigmoid": Example(f"{_SIGMOID}/1x1x1x10", _RAMP, 1 / (1 + np.exp(-_RAMP)), 1e-6),
    "sigmoid-saturation": Example(f"{_SIGMOID}/1x1x1x3", (-100, 0, 100), (0, 0.5, 1), 1e-5),
    "softmax-accurate": _softmax("accurate"),
    "softmax-fast": _softmax("fast"),
    "softmax-exponentials": Example(
        "activation/exp/forward/float32/1x6x1x1", _LOGITS, _EXPONENTIALS, 0, (8 + 0.5) * _ULP
    ),
    "softmax-sum": Example(
        "pool/average_include_padding/forward/float32/1x1x1x10/window=1x10/alpha=10",
        range(10),
        [45],
        4 * 32 * _ULP,
    ),
    "tanh-sweep": Example(
        f"{_TANH}/1x1x1x2001", _tanh_inputs(), np.tanh(_tanh_inputs().astype(float)), 1e-6
    ),
    "max-pooling": Example(f"pool/max/{_POOLED}", range(50), _MAXIMA),
    "average-pooling": Example(
        f"pool/average_include_padding/{_POOLED}", range(50), _AVERAGES, 0, 1e-6
    ),
}

# MIOpen's ten modes, each blended and at an element offset into every buffer.
_MIOPEN: Sequence[str] = (
    *("identity", "sigmoid", "scaled_tanh", "relu", "softplus"),
    *("abs", "power", "clipped_relu", "leaky_relu", "elu"),
)


def _miopen(mode: str, direction: str) -> Case:
    placed = "in=offset/out=offset/alpha=0.75/beta=0.5"
    return parse(f"activation/{mode}/{direction}/float32/2x3x4x5/{placed}")


EXAMPLES: dict[str, Callable[[Target], Result]] = {
    **{f"example/{name}": example.run for name, example in LISTED.items()},
    "example/tanh-lanes": _tanh_lanes,
    **{
        f"example/miopen-{mode}-{direction}": functools.partial(run_case, _miopen(mode, direction))
        for mode in _MIOPEN
        for direction in ("forward", "backward")
    },
}

"""Softmax's examples, which come from CUDANet, and its refusals."""

from typing import Any

import numpy as np

from conformance.cases.blended import DIRECTIONS
from conformance.cases.numerics import FORMATS
from conformance.judging.examples import ULP, Example
from conformance.judging.probes import joined
from conformance.judging.refusals import OTHER_DTYPE, OTHER_LAYOUT, OTHER_SHAPE, refusal
from conformance.operations.softmax import reference
from cudnn_ctypes._internal.calls import softmax

LOGITS = (22.496, 36.9006, 30.9904, 28.4213, 26.4541, 31.7887)
EXPONENTIALS = np.array(
    [5886928896, 1.06102872080384e16, 28771323215872, 2204012904448, 308226162688, 63922983927808]
)
_FORWARD, _BACKWARD = (softmax.FORMS[direction] for direction in DIRECTIONS)


def _softmax(algorithm: str) -> Example:
    """The suite's bound, and half an ULP each for a listed value, their sum and the output."""
    x = np.array(LOGITS, np.float32).astype(float)
    bound = reference.forward(algorithm, x, (0,), FORMATS["float32"]).error
    like = f"softmax/{algorithm}/forward/float32/1x6x1x1"
    return Example(like, LOGITS, EXPONENTIALS / EXPONENTIALS.sum(), bound, 1.5 * ULP)


def _settings() -> list[Any]:
    return [softmax.ALGORITHMS["accurate"], softmax.MODES["channel"]]


EXAMPLES = {
    "softmax-accurate": _softmax("accurate"),
    "softmax-fast": _softmax("fast"),
}
CASES = joined(
    [
        {f"example/{name}": example.run for name, example in EXAMPLES.items()},
        refusal("softmax-shapes", "BAD_PARAM", _FORWARD, _settings, out=OTHER_SHAPE),
        refusal("softmax-dtypes", "BAD_PARAM", _FORWARD, _settings, out=OTHER_DTYPE),
        refusal("softmax-backward-shapes", "BAD_PARAM", _BACKWARD, _settings, out=OTHER_SHAPE),
        refusal("softmax-backward-strides", "BAD_PARAM", _BACKWARD, _settings, dy=OTHER_LAYOUT),
    ]
)

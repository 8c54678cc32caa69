"""The case of a logged softmax."""

from conformance.audit.logged import LoggedCall, Reading, blend_in, blended_case
from conformance.cases.blended import OUT
from conformance.operations import OPERATIONS

_FUNCTIONS = {
    "cudnnSoftmaxForward": {"x": "src", OUT: "dest"},
    "cudnnSoftmaxBackward": {"dy": "srcDiff", "y": "src", OUT: "destDiff"},
}


def read(call: LoggedCall) -> Reading | None:
    if not (arguments := _FUNCTIONS.get(call.function)):
        return None
    fields, tensors = call.fields, {name: call.argument(a) for name, a in arguments.items()}
    axis = "instance" if fields.word("mode", "SOFTMAX_MODE_") == "instance" else 1
    mode, options = fields.word("algorithm", "SOFTMAX_"), {"axis": axis, **blend_in(fields)}
    return Reading(blended_case(OPERATIONS["softmax"], mode, tensors, options))

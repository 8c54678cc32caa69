"""Softmax for the cuDNN targets."""

from conformance.cases.blended import blend_of
from conformance.cases.case import Case
from conformance.operations.softmax.causes import channels_second
from conformance.targets.cudnn import at_least_4d, for_legacy_call
from cudnn_ctypes._internal.calls import Blend, Call, Tensors, softmax


def call_for(case: Case, target: str, tensors: Tensors) -> Call | None:
    """The call to launch as it is, or None for the array function."""
    if target == "cudnn-graph":
        raise NotImplementedError("the graph API has no softmax")
    if target != "cudnn":
        return None
    tensors = for_legacy_call(tensors, at_least_4d(case, channels_second(case)))
    mode = softmax.MODES["instance" if case["axis"] == "instance" else "channel"]
    settings = softmax.ALGORITHMS[case.mode], mode
    return softmax.FORMS[case.direction].call(settings, tensors, Blend(**blend_of(case)))

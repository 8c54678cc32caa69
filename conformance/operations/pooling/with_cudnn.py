"""Pooling for the cuDNN targets."""

import cudnn_ctypes as cudnn
from conformance.cases.blended import blend_of
from conformance.cases.case import Case
from conformance.targets.cudnn import for_legacy_call
from cudnn_ctypes._internal.calls import Blend, Call, Tensors, Windows, pooling


def call_for(case: Case, target: str, tensors: Tensors) -> Call | None:
    """The call to launch as it is, or None for the array function."""
    windows = Windows(case["window"], case["stride"], case["padding"])
    mode, blend = case.mode.removesuffix("_plain"), Blend(**blend_of(case))
    settings = pooling.Settings(mode, windows, case["nan"], case.mode != "max_plain")
    if target == "cudnn":
        axes: list[int | None] = list(range(len(case.shape)))
        if len(axes) == 3:  # cuDNN has no 1-D pooling
            axes, settings = [0, 1, None, 2], settings._replace(windows=windows.with_unit_axis(0))
        tensors = for_legacy_call(tensors, axes)
        return pooling.FORMS[case.direction].call([settings.recipe()], tensors, blend)
    if target != "cudnn-graph":
        return None
    if case.format.is_integer:
        raise NotImplementedError("the graph API has no int8 here")
    if case["unguarded"]:
        return _first_choice(case, settings, tensors, blend)
    if case.mode == "max_plain":
        raise NotImplementedError("the graph API has one kind of max pooling")
    if case.is_gradient and max(case.shape[2:]) == 1:
        raise NotImplementedError("the graph API's pooling gradient fails on a 1x1 plane")
    return None


def _first_choice(case: Case, settings: pooling.Settings, tensors: Tensors, blend: Blend) -> Call:
    """The engine that cuDNN's heuristics offer first, as a program of one's own would take it."""
    if len(case.shape) == 3 or not case["in"] == case["out"] == "nhwc":
        raise NotImplementedError("unguarded is for 2-D and 3-D pooling in NHWC")
    try:
        call = pooling.graph_call(case.direction, settings, tensors, blend, channels_last=True)
        return call.with_choice()
    except cudnn.UnsupportedError as reason:
        raise NotImplementedError(str(reason)) from None

"""Pooling for the cuDNN targets."""

import cudnn_ctypes as cudnn
from conformance.cases.blended import blend_of
from conformance.cases.case import Case
from conformance.operations.pooling import causes
from conformance.targets import candidates as graph_candidates
from conformance.targets.base import Candidate
from conformance.targets.cudnn import for_legacy_call
from cudnn_ctypes._internal.calls import (
    Blend,
    Call,
    GraphCall,
    Tensors,
    Windows,
    pooling,
    pooling_hazards,
)


def call_for(case: Case, target: str, tensors: Tensors) -> Call | None:
    """The call to launch as it is, or None for the array function."""
    if target == "cudnn":
        settings, tensors, blend = _arguments(case, tensors)
        return pooling.FORMS[case.direction].call([settings.recipe()], tensors, blend)
    if target != "cudnn-graph":
        return None
    _check_for_graph(case)
    try:  # the engine that cuDNN's heuristics offer first, as a program of one's own would take it
        return _graph_call(case, tensors).with_choice() if case["unguarded"] else None
    except cudnn.UnsupportedError as reason:
        raise NotImplementedError(str(reason)) from None


def candidates(case: Case, tensors: Tensors, handle: cudnn.Handle) -> list[Candidate]:
    return graph_candidates.of_graph(case, _own_graph(case, tensors))


def _own_graph(case: Case, tensors: Tensors) -> GraphCall:
    """For the option `graph`."""
    is_packed = {tensor.layout for tensor in case.tensors.values()} in ({"nchw"}, {"nhwc"})
    if not is_packed or case.format.is_integer or case.mode == "max_plain":
        raise NotImplementedError(
            "this graph takes floats in packed NCHW or NHWC, and no max_plain"
        )
    return _graph_call(case, tensors)


def calls_to_print(case: Case, target: str, tensors: Tensors) -> list[Call | None]:
    """In packed NCHW, the array function launches the graph just as it is."""
    if case["graph"]:
        return [_own_graph(case, tensors)]
    if target == "cudnn":
        return [call_for(case, target, tensors)]
    _check_for_graph(case)
    if not (case["unguarded"] or case["in"] == case["out"] == "nchw"):
        raise NotImplementedError("its graph takes packed NCHW, or with `unguarded` NHWC")
    is_divided = causes.overflows(case) or max(case.shape[:2]) > pooling_hazards.MAX_GRID
    if not case["unguarded"] and (is_divided or max(case.shape[2:]) == 1):
        raise NotImplementedError("the array function guards this shape: take the target cudnn")
    return [_graph_call(case, tensors)]


def _arguments(case: Case, tensors: Tensors) -> tuple[pooling.Settings, Tensors, Blend]:
    windows = Windows(case["window"], case["stride"], case["padding"])
    axes: list[int | None] = list(range(len(case.shape)))
    if len(axes) == 3:  # cuDNN has no 1-D pooling
        axes, windows = [0, 1, None, 2], windows.with_unit_axis(0)
    mode = case.mode.removesuffix("_plain")
    settings = pooling.Settings(mode, windows, case["nan"], case.mode != "max_plain")
    return settings, for_legacy_call(tensors, axes), Blend(**blend_of(case))


def _check_for_graph(case: Case) -> None:
    if case.format.is_integer:
        raise NotImplementedError("the graph API has no int8 here")
    if case["unguarded"]:
        if len(case.shape) == 3 or not case["in"] == case["out"] == "nhwc":
            raise NotImplementedError("unguarded is for 2-D and 3-D pooling in NHWC")
    elif case.mode == "max_plain":
        raise NotImplementedError("the graph API has one kind of max pooling")
    elif case.is_gradient and max(case.shape[2:]) == 1:
        raise NotImplementedError("the graph API's pooling gradient fails on a 1x1 plane")


def _graph_call(case: Case, tensors: Tensors) -> GraphCall:
    arguments = _arguments(case, tensors)
    return pooling.graph_call(case.direction, *arguments, channels_last=case["in"] == "nhwc")

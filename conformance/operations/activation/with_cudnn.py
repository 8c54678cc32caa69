"""Activations for the cuDNN targets."""

import cudnn_ctypes as cudnn
from conformance.cases.blended import OUT, blend_of
from conformance.cases.case import Case
from conformance.targets import candidates as graph_candidates
from conformance.targets.base import Candidate
from conformance.targets.cudnn import at_least_4d, for_legacy_call
from cudnn_ctypes._internal.calls import (
    Blend,
    Call,
    GraphCall,
    Placement,
    Tensors,
    activation,
    activation_formulas,
    activation_functions,
    activation_graph,
)


def call_for(case: Case, target: str, tensors: Tensors) -> Call | None:
    """The call to launch as it is, or None for the array function."""
    has_legacy = case.mode in activation.LEGACY_MODES
    if target == "cudnn" and has_legacy:
        return _legacy_call(case, tensors)
    if target == "cudnn-graph" and case.format.is_integer:
        raise NotImplementedError("the graph API has no int8 here")
    lacks_gradient = case.is_gradient and case.mode == "elu" and case["coef"][0] <= 0
    if case.dtype == "float64" and (target == "cudnn-graph" or lacks_gradient or not has_legacy):
        raise NotImplementedError("the graph API has no float64 pointwise engine")
    return None


def _legacy_call(case: Case, tensors: Tensors) -> Call:
    tensors = for_legacy_call(tensors, at_least_4d(case, list(range(len(case.shape)))))
    if case.is_gradient and len({tensor.view.steps for tensor in tensors.values()}) > 1:
        raise NotImplementedError("cuDNN's activation gradient takes one layout for all tensors")
    settings = activation.recipe(case.mode, case["coef"], case["nan"])
    return activation.FORMS[case.direction].call([settings], tensors, Blend(**blend_of(case)))


def candidates(case: Case, tensors: Tensors, handle: cudnn.Handle) -> list[Candidate]:
    return graph_candidates.of_graph(case, _graph_call(case, tensors))


def _graph_call(case: Case, tensors: Tensors) -> GraphCall:
    """For the option `graph`: cuDNN's own node, on the tensors as they lie."""
    is_plain = case["beta"] == 0 and case.dtype in ("float16", "bfloat16", "float32")
    if not is_plain or len(case.shape) < 3 or not all(t.view.ascending for t in tensors.values()):
        raise NotImplementedError("this graph takes 3 axes or more, 16 or 32 bits, and no beta")
    settings = case.mode, case["coef"], case["nan"], case.direction, case.dtype == "float32"
    result = activation_formulas.build(*settings, native=True)
    is_bare = case["alpha"] == 1 and result.tensor is None
    return activation_graph.graph_call(result if is_bare else result * case["alpha"], tensors)


def calls_to_print(case: Case, target: str, tensors: Tensors) -> list[Call]:
    """Where the suite calls the array function, these are the graphs that it binds."""
    if case["graph"]:
        return [_graph_call(case, tensors)]
    if own_call := call_for(case, target, tensors):
        return [own_call]
    function = activation_functions.BACKWARD if case.is_gradient else activation_functions.FORWARD
    engine = "graph" if target == "cudnn-graph" else None
    options = function.options_type(
        case.mode, case["coef"] or None, case["nan"], engine=engine, **blend_of(case)
    )
    placement = Placement(
        views={name: tensor.view for name, tensor in tensors.items()},
        dtypes={name: tensor.dtype for name, tensor in tensors.items()},
        outputs=(OUT,),
    )
    task = next(function.candidates(placement, options, bound=True))
    if not isinstance(task, activation_graph.GraphActivation) or task.staging() or task.parts():
        raise NotImplementedError("its graph takes only small enough tensors of one packed layout")
    return list(task.graph_calls())

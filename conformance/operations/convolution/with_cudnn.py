"""Convolution for the cuDNN targets."""

import contextlib
from collections.abc import Iterator

import cudnn_ctypes as cudnn
from conformance.cases.blended import blend_of
from conformance.cases.case import Case
from conformance.cases.engines import (
    LEGACY,
    PRECOMPILED,
    Configuration,
    Reach,
    engine_of,
    means_algorithm,
)
from conformance.cases.layouts import own_layouts
from conformance.operations.convolution import geometry
from conformance.targets import candidates as graph_candidates
from conformance.targets.base import Candidate
from conformance.targets.cudnn import decline_negative_strides
from cudnn_ctypes._internal.calls import (
    Blend,
    Call,
    Engine,
    Tensors,
    convolution,
    convolution_algorithms,
)


def call_for(case: Case, target: str, tensors: Tensors) -> None:
    """The target `cudnn` runs `candidates`, and the others the array functions."""


def problem_of(case: Case, tensors: Tensors) -> convolution.Problem:
    parts = geometry.PARTS[case.direction]
    problem = convolution.Problem.of(
        case.direction,
        geometry.settings(case),
        {parts.get(name, name): tensor for name, tensor in tensors.items()},
        Blend(**blend_of(case)),
        relu=bool(case["activation"]),
    )
    # Strides that are spelled out reach cuDNN as they are, even those of axes of length 1.
    own = {parts.get(name, name): tensors[name] for name in own_layouts(case["strides"])}
    own = {part: tensor for part, tensor in own.items() if tensor.view.shape == problem.shape(part)}
    return problem._replace(tensors={**problem.tensors, **own}, z_factor=case["residual"] or 0.0)


def _supported_problem(case: Case, tensors: Tensors) -> convolution.Problem:
    decline_negative_strides(tensors)
    problem = problem_of(case, tensors)
    if not problem.tensors["w"].view.is_packed():
        raise NotImplementedError("cuDNN takes only filters with no gaps")
    if problem.is_fused and problem.blend != Blend():
        raise NotImplementedError("cuDNN blends before a bias or an activation, and not after")
    return problem


def calls_to_print(case: Case, target: str, tensors: Tensors) -> list[Call]:
    if target != "cudnn":
        raise NotImplementedError("the target cudnn has the graph API's engines")
    problem, engine = _supported_problem(case, tensors), engine_of(case)
    if not engine.startswith(LEGACY):
        return [convolution.graph_call(problem)]
    algorithm, tensor_cores = engine.removeprefix(LEGACY), _uses_tensor_cores(case)
    return [convolution_algorithms.legacy_call(problem, algorithm, tensor_cores, None)]


def assumed_notes(case: Case) -> frozenset[str]:
    """What its engine may declare, where there is no GPU to ask."""
    algorithm = engine_of(case).removeprefix(LEGACY)
    return convolution_algorithms.notes(algorithm, _uses_tensor_cores(case))


def _uses_tensor_cores(case: Case) -> bool:
    return convolution_algorithms.uses_tensor_cores(case.format.dtype, case["tf32"])


def candidates(case: Case, tensors: Tensors, handle: cudnn.Handle) -> list[Candidate]:
    """Every configuration of the graph API, and every algorithm of the legacy call."""
    problem = _supported_problem(case, tensors)

    def is_allowed(engine: Engine) -> bool:
        return convolution.keeps_precision(engine, problem.dtype, case["tf32"])

    call = convolution.graph_call(problem)
    found = graph_candidates.of_graph(case, call, is_allowed)
    if not found and _must_be_supported(case):
        call.with_choice().build()  # it raises cuDNN's reason, or that of this machine
    return [*found, *_legacy(case, problem, handle)]


def _must_be_supported(case: Case) -> bool:
    """cuDNN documents that it takes these. Which of the others it takes varies with the release."""
    is_packed = {tensor.layout for tensor in case.tensors.values()} in ({"nchw"}, {"nhwc"})
    is_plain = not (case["padding_after"] or case["bias"] or case["activation"])
    is_small = case.cost < 2**31 and not case.format.is_integer
    return is_packed and is_plain and is_small and case["engine"] in (None, PRECOMPILED)


def _legacy(case: Case, problem: convolution.Problem, handle: cudnn.Handle) -> Iterator[Candidate]:
    tensor_cores = _uses_tensor_cores(case)
    for algorithm in convolution_algorithms.algorithms(case.direction):
        if not means_algorithm(case, algorithm):
            continue
        notes = convolution_algorithms.notes(algorithm, tensor_cores)
        with contextlib.suppress(cudnn.ArgumentError, cudnn.StatusError):  # it does not apply
            call = convolution_algorithms.legacy_call(problem, algorithm, tensor_cores, handle)
            yield Candidate(Configuration(LEGACY + algorithm, Reach.LEGACY, notes), call.build())

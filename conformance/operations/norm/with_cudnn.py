"""Normalization for the cuDNN targets."""

import contextlib
from collections.abc import Iterator

import cudnn_ctypes as cudnn
from conformance.cases.case import Case
from conformance.cases.engines import (
    LEGACY,
    PRECOMPILED,
    Configuration,
    Reach,
    engine_of,
    means_algorithm,
)
from conformance.operations.norm import geometry
from conformance.targets import candidates as graph_candidates
from conformance.targets.base import Candidate
from conformance.targets.cudnn import decline_negative_strides
from cudnn_ctypes._internal.calls import Call, Tensors, norm, norm_algorithms

_VECTOR_BYTES = 16


def call_for(case: Case, target: str, tensors: Tensors) -> None:
    """The target `cudnn` runs `candidates`, and the others the array functions."""
    is_graph_only = target == "cudnn-graph" or case.mode not in geometry.BY_CHANNEL
    if is_graph_only and (lack := _lacking_in_graphs(case)):
        raise NotImplementedError(f"the graph API has no {lack}")


def _lacking_in_graphs(case: Case) -> str | None:
    if case.dtype == "float64":
        return "float64 norm"
    if geometry.uses_running_statistics(case):
        return "batch norm from a running variance"
    if case.mode == "batch" and case.shape[1] * case.format.dtype.itemsize % _VECTOR_BYTES:
        return f"batch norm whose channels are no multiple of {_VECTOR_BYTES} bytes"
    return None


def problem_of(case: Case, tensors: Tensors) -> norm.Problem:
    training = not case["inference"]
    return norm.Problem.of(case.mode, tensors, case["epsilon"], case["momentum"], training)


def _supported_problem(case: Case, tensors: Tensors) -> norm.Problem:
    decline_negative_strides(tensors)
    return problem_of(case, tensors)


def calls_to_print(case: Case, target: str, tensors: Tensors) -> list[Call]:
    if target != "cudnn":
        raise NotImplementedError("the target cudnn has the graph API's engines")
    problem, engine = _supported_problem(case, tensors), engine_of(case)
    if engine.startswith(LEGACY):
        return [norm_algorithms.legacy_call(problem, engine.removeprefix(LEGACY), None)]
    # With no GPU to ask: the graph API lacks many batch norms, and the legacy call takes them.
    if case.dtype == "float64" or (case.mode == "batch" and engine in ("", PRECOMPILED)):
        return [norm_algorithms.legacy_call(problem, "spatial", None)]
    return [norm.graph_call(problem)]


def candidates(case: Case, tensors: Tensors, handle: cudnn.Handle) -> list[Candidate]:
    """Every configuration of the graph API, and for a batch norm each mode of the legacy call."""
    problem, found = _supported_problem(case, tensors), []
    if case.dtype != "float64":  # the engines that would take it work in float32
        found = graph_candidates.of_graph(case, norm.graph_call(problem))
    return [*found, *_legacy(case, problem, handle)]


def _legacy(case: Case, problem: norm.Problem, handle: cudnn.Handle) -> Iterator[Candidate]:
    for algorithm in norm_algorithms.ALGORITHMS:
        if means_algorithm(case, algorithm):
            configuration = Configuration(LEGACY + algorithm, Reach.LEGACY, frozenset())
            with contextlib.suppress(cudnn.ArgumentError, cudnn.StatusError):  # it does not apply
                call = norm_algorithms.legacy_call(problem, algorithm, handle)
                yield Candidate(configuration, call.build())

"""Attention for the cuDNN targets."""

import cudnn_ctypes as cudnn
from conformance.cases.case import Case
from conformance.operations.attention import geometry
from conformance.operations.attention.graph import graph_call
from conformance.targets import candidates as graph_candidates
from conformance.targets.base import Candidate
from cudnn_ctypes._internal.calls import GraphCall, Tensors
from cudnn_ctypes._internal.machine import cuda

_OLDEST = 91002  # before it, frameworks submit other nodes


def call_for(case: Case, target: str, tensors: Tensors) -> GraphCall:
    (call,) = calls_to_print(case, target, tensors)
    if cudnn.raw.cudnnGetVersion() < _OLDEST:
        raise NotImplementedError("attention is checked from cuDNN 9.10.2 on")
    return call


def calls_to_print(case: Case, target: str, tensors: Tensors) -> list[GraphCall]:
    if target != "cudnn":
        raise NotImplementedError("attention has no array function")
    if reason := _why_not(case):
        raise NotImplementedError(reason)
    return [graph_call(case, tensors)]


def candidates(case: Case, tensors: Tensors, handle: cudnn.Handle) -> list[Candidate]:
    call = call_for(case, "cudnn", tensors)
    found = graph_candidates.of_graph(case, call)
    if not found and _must_be_supported(case):
        call.with_choice().build()  # it raises cuDNN's reason, or that of this machine
    return found


def _must_be_supported(case: Case) -> bool:
    """From Ampere on, cuDNN documents that it takes these."""
    chosen = {
        name for name, option in case.operation.options.items() if case[name] != option.default
    }
    is_plain = chosen <= {"keys", "causal", "scale", "data"} and case.shape[3] <= 128
    is_plain = is_plain and min(case.shape[2], case["keys"]) > 1
    return is_plain and cuda.capability(cuda.device().ordinal) >= (8, 0)


def _why_not(case: Case) -> str | None:
    """NVIDIA's frontend refuses these before cuDNN sees them, so no program gets that far."""
    queries, keys = case.shape[2], case["keys"]
    if case["single_node"] and (geometry.is_banded(case) or case["bias"] or case["dropout"]):
        return "the single node has no mask, bias or dropout"
    if case["bottom_right"] and (case["bias"] or case["dropout"]):
        return "a mask at the bottom right takes no bias or dropout"
    is_tall = queries > keys and not geometry.has_lengths(case)
    if (case["bottom_right"] or case["window"]) and is_tall:
        return "this mask needs at least as many keys as queries"
    if case.is_gradient and queries == keys == 1:
        return "the gradient needs more than one query or key"
    if case.shape[3] % 8 or geometry.value_size(case) % 8:
        return "a head's size must be a multiple of 8"
    return None

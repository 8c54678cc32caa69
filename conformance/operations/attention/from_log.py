"""The case of a logged attention. It is read from the graph's JSON, as the text lacks some parts.

The options are found by following the scores from node to node. They count only if the graph that
they give has the very nodes of the logged one.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from conformance.audit.fields import NoCaseError
from conformance.audit.logged import LoggedCall, LoggedTensor, Reading, laid_out, tensors_of
from conformance.cases.case import Case
from conformance.cases.layouts import HEAD_LAYOUTS
from conformance.operations import OPERATIONS
from conformance.operations.attention import geometry, graph
from conformance.operations.attention.logged_graph import LoggedGraph, Node

_SINGLE_NODE = {"q": "Q", "k": "K", "v": "V", "out": "O", "stats": "stats"}
_LAYOUTS = {**dict.fromkeys(("in", "y", "out"), tuple(HEAD_LAYOUTS)), "stats": ("bshd",)}
_UNKNOWN = "it has parts that no attention case has"


def read(call: LoggedCall) -> Reading | None:
    if not call.json or "SDPA" not in call.json["operationGraph"].get("finalizeMode", ""):
        return None
    logged = LoggedGraph(call.json["operationGraph"])
    if not logged.has_usual_arithmetic():
        raise NoCaseError("it computes in another precision, or masks by a finite score")
    is_single = len(logged.nodes) == 1
    uids, scale, options = _single_node(logged) if is_single else _composite(logged)
    tensors = {name: _tensor(call, logged, name, uid, is_single) for name, uid in uids.items()}
    (batch, _, queries, size), (_, key_heads, keys, _) = tensors["q"].shape, tensors["k"].shape
    options |= {"keys": keys, "key_heads": key_heads, "value_size": tensors["v"].shape[3]}
    options |= {"inference": "stats" not in tensors, "ragged": logged.is_ragged(uids["q"])}
    options |= {"bias": tensors["bias"].shape[:2]} if "bias" in tensors else {}
    assumed = []
    if (value := logged.value(scale)) is None:
        assumed.append("the scale is 1/sqrt(size)")
    elif not math.isclose(value, size**-0.5, rel_tol=2**-22):
        options["scale"] = _shortest(value)
    if options.pop("has_lengths"):
        assumed.append("the sequences have from all to half of the longest one's length")
        for name, longest in ("lengths", queries), ("key_lengths", keys):
            options[name] = tuple(longest - longest * n // (2 * batch) for n in range(batch))
    direction = geometry.BACKWARD if "dy" in tensors else geometry.FORWARD
    q = tensors["q"]
    case = Case(OPERATIONS["attention"], "plain", direction, q.dtype, q.shape, options)
    if case["ragged"]:
        case = case.but(in_="bshd", out="bshd")
        tensors = _one_behind_another(case, logged, uids, tensors)
    layouts = {name: values for name, values in _LAYOUTS.items() if name != "y" or "y" in tensors}
    for masked in _masks(laid_out(case, tensors, layouts), logged):
        if _kinds_of(masked) == logged.kinds():
            return Reading(masked, tuple(assumed))
    raise NoCaseError(_UNKNOWN)


def _shortest(value: float) -> float:
    """The decimal that a float32 was written as."""
    return float(str(np.float32(value)))


def _single_node(logged: LoggedGraph) -> tuple[dict[str, str], str, dict[str, Any]]:
    (node,) = logged.nodes
    if node.keys() - {*_SINGLE_NODE.values(), "operation", "scale", "seqLenQ", "seqLenKV"}:
        raise NoCaseError(_UNKNOWN)
    uids = {name: node[port] for name, port in _SINGLE_NODE.items() if port in node}
    return uids, node.get("scale", ""), {"single_node": True, "has_lengths": "seqLenQ" in node}


def _composite(logged: LoggedGraph) -> tuple[dict[str, str], str, dict[str, Any]]:
    (exp,) = logged.of_kind("EXP")
    chain = list(logged.upstream(exp))
    scores = chain[-1]
    uids = {"q": scores["matA"], "k": scores["matB"]}
    factors = [node["B"] for node in chain if logged.kind(node) == "MUL"]
    for node in (node for node in chain if logged.kind(node) == "ADD"):
        uids["bias"] = node["B"]
    others = [node for node in logged.of_kind("MATMUL") if node is not scores]
    options: dict[str, Any] = {"has_lengths": "mOverride" in scores}
    for node in logged.of_kind("RNG"):
        options["dropout"] = round(1 - node["bernoulli_dist_probability"], 6)
    if len(others) == 1:
        uids |= {"v": others[0]["matB"], "out": others[0]["matC"]}
        for log in logged.of_kind("LOG"):
            if logged.is_real(stats := logged.reader_of(log["Y"])["Y"]):
                uids["stats"] = stats
    else:
        uids |= _of_gradient(logged, uids, chain, others)
        is_direct = len(logged.of_kind("IDENTITY")) == 0 and "dbias" not in uids
        options |= {"bias_gradient": "dbias" in uids, "deterministic": is_direct}
    return uids, factors[0] if factors else "", options


def _of_gradient(
    logged: LoggedGraph, known: dict[str, str], chain: list[Node], products: list[Node]
) -> dict[str, str]:
    (slopes,) = (node for node in products if logged.is_real(node["matA"]))
    uids = {"dy": slopes["matA"], "v": slopes["matB"]}
    (dots,) = (node for node in logged.of_kind("MUL") if node["X"] == uids["dy"])
    (shift,) = (node for node in chain if logged.kind(node) == "SUB")
    uids |= {"y": dots["B"], "stats": shift["B"]}
    for node in products:
        name = {uids["dy"]: "dv", known["q"]: "dk"}.get(node["matB"], "dq")
        if node is not slopes:
            uids[name] = logged.destination(node["matC"])
    sums = (node["Y"] for node in logged.of_kind("REDUCTION") if logged.is_real(node["Y"]))
    others = [uid for uid in sums if uid not in uids.values()]
    return uids | ({"dbias": others[0]} if others else {})


def _tensor(
    call: LoggedCall, logged: LoggedGraph, name: str, uid: str, is_single: bool
) -> LoggedTensor:
    facts = logged.tensors[uid]
    sizes, address = (tuple(facts["dim"]), tuple(facts["stride"])), call.address_of(uid)
    tensor = LoggedTensor.of(*sizes, facts["dataType"], address, facts["ptrAlignment"])
    is_transposed = not is_single and (name == "k" or (name == "v" and logged.is_gradient))
    axes = (0, 1, 3, 2) if is_transposed else (0, 1, 2) if name == "stats" else (0, 1, 2, 3)
    return tensor._replace(view=tensor.view.select(axes))


def _one_behind_another(
    case: Case, logged: LoggedGraph, uids: dict[str, str], tensors: dict[str, LoggedTensor]
) -> dict[str, LoggedTensor]:
    if not all(logged.is_ragged(uid) for name, uid in uids.items() if "bias" not in name):
        raise NoCaseError("only some of its tensors are ragged")
    shapes = geometry.shapes(case)
    return {n: t._replace(view=t.view._replace(shape=shapes[n])) for n, t in tensors.items()}


def _masks(case: Case, logged: LoggedGraph) -> Iterator[Case]:
    """The same band can be counted from either corner."""
    ahead, window = logged.band()
    for is_bottom_right in (False, True)[: 1 + (ahead is not None or window is not None)]:
        is_counted = is_bottom_right and not geometry.has_lengths(case)
        shift = case["keys"] - case.shape[2] if is_counted else 0
        band = {"ahead": ahead if ahead is None else ahead - shift}
        band["window"] = window if window is None else window + shift
        if (band["ahead"] or 0) >= 0 and (band["window"] is None or band["window"] > 0):
            yield case.operation.normalized(case.but(None, **band, bottom_right=is_bottom_right))


def _kinds_of(case: Case) -> Counter[str]:
    """The nodes of the graph that the suite submits."""
    kinds = Counter[str]()
    for kind, attributes in graph.graph_call(case, tensors_of(case)).operations:
        settings = dict(attributes).get("pw_descriptor")
        name = dict(settings.attributes)["mode"].name if settings else kind
        kinds[name.removeprefix("CUDNN_POINTWISE_").removeprefix("OPERATION_")] += 1
    return kinds

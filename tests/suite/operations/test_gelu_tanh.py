"""The tanh form of GELU, with each of the GPU's fast functions as far off as it may be."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
import stand_in_graph

from conformance import targets
from conformance.accepting.excuses import excuse
from conformance.cases import catalog
from conformance.results import Acceptance
from conformance.targets.base import ModuleTarget
from conformance.targets.storage import load, store

CASES = [key for key in catalog.select(["activation/gelu_tanh/*"]) if "float64" not in key]
DENSE = [
    f"activation/gelu_tanh/{direction}/{dtype}/65536/data={data}"
    for direction in ("forward", "backward")
    for dtype in ("float16", "bfloat16", "float32")
    for data in ("typical", "small", "tails", "wide", "special")
]
each_way = pytest.mark.parametrize("signs", list(itertools.product((-1, 1), repeat=2)))


def two_ulp_off(exact, sign):
    """The farthest float32 within 2 ULP. A subnormal is a closer value that is rounded again."""
    step = np.ldexp(1.0, np.frexp(exact)[1] - 24) * np.isfinite(exact) * (exact != 0)
    return (exact + 1.5 * sign * step).astype(np.float32)


def fast_exp(x, sign):
    return two_ulp_off(np.exp2((x * np.float32(math.log2(math.e))).astype(float)), sign)


def fast_quotient(a, b, sign):
    return two_ulp_off(np.divide(a, b, dtype=float), sign)


def approximate_tanh(x, sign):
    """A relative error of 1.2e-5 is 100 to 200 ULP, and the hardware reaches 134."""
    value = np.tanh(x.astype(float)) * (1 + sign * 1.2e-5 * (abs(x) < 10))
    return np.clip(value, -1, 1).astype(np.float32)


def own_nodes(tanh_sign, other_sign, name="cudnn-graph"):
    """A target with the arithmetic of cuDNN's GELU_APPROX_TANH nodes."""
    root = math.sqrt(2 / math.pi)

    def activation(x, mode, *, alpha, beta, out, nan):
        x = load(x)
        tanh = approximate_tanh(root * (x + 0.044715 * x * x * x), tanh_sign)
        store(0.5 * x * (1 + tanh), alpha, beta, out)

    def activation_backward(dy, x, y, mode, *, alpha, beta, out, nan):
        x = load(x)
        bend = 0.044715 * x * x
        inner = root * (x + x * bend)
        twice_cosh = fast_exp(inner, other_sign) + fast_exp(-inner, other_sign)
        sech = fast_quotient(2, twice_cosh, -other_sign)
        bump = root * x * sech * sech * (3 * bend + 1)
        store(0.5 * (1 + approximate_tanh(inner, tanh_sign) + bump) * load(dy), alpha, beta, out)

    functions = SimpleNamespace(activation=activation, activation_backward=activation_backward)
    return ModuleTarget(name, functions)


@each_way
def test_the_wrappers_formula_meets_the_bound(stand_in, monkeypatch, signs):
    monkeypatch.setitem(stand_in_graph._NODES, "EXP", lambda x: fast_exp(x, signs[0]))
    monkeypatch.setitem(stand_in_graph._NODES, "DIV", lambda a, b: fast_quotient(a, b, signs[1]))
    target = targets.load("cudnn-arrays")
    results = [catalog.run(case_id, target) for case_id in DENSE]
    assert [(result.id, result.message) for result in results if result.status != "pass"] == []


@each_way
def test_two_defects_explain_cudnns_own_nodes(signs):
    target = own_nodes(*signs)
    results = [catalog.run(case_id, target) for case_id in CASES + DENSE]
    assert [(r.id, r.message) for r in results if r.status not in ("pass", "known")] == []
    seen = {name for result in results for name in result.defects}
    assert seen == {"graph-gelu-tanh", "graph-gelu-tanh-nan"}


@pytest.mark.parametrize("data", ["typical", "small", "tails"])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_they_do_not_explain_a_tanh_that_is_twice_as_far_off(direction, data):
    case_id = f"activation/gelu_tanh/{direction}/float32/4096/data={data}"
    assert catalog.run(case_id, own_nodes(2, 1)).status == "fail"


@pytest.mark.parametrize(("data", "status"), [("tails", "accepted"), ("minus_inf", "fail")])
def test_a_limit_excuses_the_textbooks_tail_and_not_its_nan(data, status):
    textbook = own_nodes(0, 0, "my_kernel")
    result = catalog.run(f"activation/gelu_tanh/forward/float32/4096/data={data}", textbook)
    excuse(result, [Acceptance("*/gelu_tanh/*", "absolute", 1e-6, "the tail cancels")])
    assert result.status == status

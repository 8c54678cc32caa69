"""The repairs mend what they are for: on a real GPU, and on the CPU over flawed stand-ins."""

import itertools
import shutil

import host_repairs
import numpy as np
import pytest
import stand_in as stand_ins
from numpy.testing import assert_allclose, assert_array_equal

import cudnn_ctypes as cudnn
from conformance import targets
from conformance.cases import catalog
from cudnn_ctypes._execution import tasks
from cudnn_ctypes._execution.blended import BlendedTask
from cudnn_ctypes._operations.activation import legacy as activation
from cudnn_ctypes._operations.softmax import legacy as softmax

LOWEST = np.finfo(np.float32).min
PLACEMENTS = [
    *("", "/in=nhwc/out=nhwc", "/in=sliced/out=sliced", "/in=offset/out=offset", "/out=reversed"),
    *("/alpha=0.3", "/alpha=-1.7/beta=0.6", "/alpha=0/beta=2", "/in=nhwc/out=stepped/beta=1"),
]
IN_PLACE = ["/inplace", "/inplace/beta=0.5", "/in=sliced/out=sliced/inplace"]
WINDOWS = ["2x3x23/window=4/stride=3/padding=2/ceil", "2x4x9x11/window=3/stride=2/padding=1"]
WINDOWS += ["1x2x7x6x9/window=2x3x2/stride=1x2x3/padding=1x1x0"]
CALLS = {
    "activation/elu/forward": ["2x3x4x37/data=small", "2x3x4x37/coef=-1.3"],
    "activation/swish/forward": ["2x3x4x37/data=special", "2x3x4x37/coef=-0.5/data=filled"],
    "activation/swish/backward": ["2x3x4x37/data=wide", "2x3x4x37/coef=1.702/data=special"],
    "pool/max/forward": [f"{w}/data=filled" for w in WINDOWS],
    "pool/max/backward": [f"{w}/data={d}" for w in WINDOWS for d in ("filled", "lowest")],
    "pool/average_include_padding/forward": [f"{w}/data=huge" for w in WINDOWS],
    "pool/average_exclude_padding/forward": [f"{w}/data=filled" for w in WINDOWS],
    "softmax/accurate/forward": ["14x33x1x1/data=filled", "3x5x2x7/data=filled"],
    "softmax/log/forward": ["14x33x1x1/data=filled", "3x5x2x7/data=shifted"],
}


@pytest.fixture
def flawed(any_gpu, request, monkeypatch):
    """Kernels that need the repairs. Gives the dtypes in which those can run."""
    if any_gpu == "gpu":
        return ["float16", "bfloat16", "float32", "float64"]
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    request.getfixturevalue("stand_in").driver.run_repair = host_repairs.run
    monkeypatch.setattr(stand_ins, "kernels", host_repairs.FLAWED)
    monkeypatch.setattr(softmax, "WARP", 1)
    return ["bfloat16", "float32", "float64"]


def problems(case_ids, target_name="cudnn-arrays"):
    """What is left but the two defects that cost only accuracy."""
    target, mild = targets.load(target_name), {"early-zero", "softmax-rounds-twice"}
    results = [catalog.run(case_id, target) for case_id in case_ids]
    return [
        f"{result.id}\n{result.message}"
        for result in results
        if result.status not in ("pass", "known") or not mild.issuperset(result.defects)
    ]


@pytest.mark.parametrize("call", CALLS)
def test_each_repair_in_every_placement(flawed, call, monkeypatch):
    endings = PLACEMENTS + IN_PLACE * (not call.startswith("pool"))
    case_ids = [
        f"{call}/{dtype}/{rest}{ending}"
        for dtype, rest, ending in itertools.product(flawed, CALLS[call], endings)
    ]
    assert problems(case_ids)[:3] == []

    plain = [f"{call}/float32/{rest}/in=nhwc/out=nhwc" for rest in CALLS[call]]
    monkeypatch.setattr(BlendedTask, "calls", lambda task: task.cudnn_calls())
    stand_ins.forget_plans()
    assert problems(plain), "these cases do not need the repair"
    stand_ins.forget_plans()


@pytest.mark.parametrize("call", CALLS)
def test_repairs_of_divided_work(flawed, call, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SPAN", 90)
    monkeypatch.setattr(tasks, "MAX_STAGED", 50)
    stand_ins.forget_plans()
    case_ids = [f"{call}/float32/{rest}{end}" for rest in CALLS[call] for end in ("", "/beta=1")]
    assert problems(case_ids)[:3] == []
    stand_ins.forget_plans()


@pytest.mark.parametrize("call", [call for call in CALLS if call.startswith("activation")])
def test_a_large_activation_is_a_formula_with_a_repaired_rest(flawed, call, monkeypatch):
    monkeypatch.setattr(activation, "LEAST_FOR_FORMULA", 256)
    stand_ins.forget_plans()
    endings = "", "/inplace/beta=0.5"
    assert not problems(f"{call}/float32/{rest}{end}" for rest in CALLS[call] for end in endings)
    stand_ins.forget_plans()


def both_ways(function, *arguments, **keywords):
    """The result of a one-shot call, which a bound one must equal."""
    result = function(*arguments, **keywords).numpy()
    assert_array_equal(cudnn.bind(function, *arguments, **keywords)().numpy(), result)
    return result


@pytest.mark.parametrize("n", [3, 33, 77, 600])
def test_a_masked_softmax_row(flawed, n):
    x = cudnn.to_device(np.repeat(np.float32([[LOWEST], [-np.inf], [0]]), n, axis=1))
    expected = np.repeat([[1 / n], [np.nan], [1 / n]], n, axis=1)
    assert_allclose(both_ways(cudnn.softmax, x), expected, rtol=1e-6)
    assert_allclose(both_ways(cudnn.softmax, x, algorithm="log"), np.log(expected), rtol=1e-6)


def test_the_maximum_of_minus_infinity_and_its_gradient(flawed):
    x, dy = (cudnn.to_device(np.full((1, 1, n, n), v, "f")) for n, v in ((2, -np.inf), (1, 1)))
    assert both_ways(cudnn.pool, x, "max", 2) == -np.inf
    dx = both_ways(cudnn.pool_backward, dy, x, cudnn.pool(x, "max", 2), "max", 2)
    assert dx.ravel().tolist() == [1, 0, 0, 0]


def test_the_legacy_engine_gives_the_kernels_own_bits(flawed):
    x = cudnn.to_device(np.full((1, 1, 1, 3), -np.inf, "f"))
    assert both_ways(cudnn.pool, x, "max", (1, 3), engine="legacy") == LOWEST
    assert not both_ways(cudnn.softmax, x, engine="legacy").any()
    assert np.isnan(both_ways(cudnn.activation, x, "swish", engine="legacy")).all()

"""Every plan that `bind` may choose meets the suite's bound, on a real GPU."""

import numpy as np
import pytest

from conformance import targets
from conformance.cases import catalog, ids
from conformance.judging.checks import run_case
from conformance.operations.activation.cases import LEGACY_MODES
from cudnn_ctypes._execution import bind, tasks

pytestmark = pytest.mark.gpu


@pytest.fixture
def each_candidate(monkeypatch):
    """Runs a check once for each plan that `bind` would time, and gives the results."""
    monkeypatch.setattr(tasks, "LAUNCH_BOUND", 0)

    def run(check):
        results, counts = [], [1]

        def choose(plans, *_):
            counts.append(len(plans))
            return plans[len(results)]

        monkeypatch.setattr(bind, "fastest", choose)
        while len(results) < counts[-1]:
            results.append(check(targets.load("cudnn-bind")))
        return results

    return run


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("mode", LEGACY_MODES)
def test_activations_on_every_16_bit_input(each_candidate, mode, dtype, direction):
    case = ids.parse(f"activation/{mode}/{direction}/{dtype}/65536")
    x = np.arange(2**16, dtype=np.uint16).view(case.format.dtype).copy()
    x[x.view(np.uint16) == case.format.poison] = 0
    with np.errstate(all="ignore"):
        forward = ids.parse(case.id.replace("backward", "forward"))
        y = case.format.rounded(case.operation.estimate(forward, {"x": x}, (slice(None),)).value)
    inputs = {"dy": case.draw("dy", x.shape), "x": x, "y": y} if case.is_gradient else {"x": x}
    results = each_candidate(lambda target: run_case(case, target, inputs))
    assert len(results) > 1
    assert [result.message for result in results if result.status != "pass"] == []


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(
    "case",
    [
        "max/forward/{}/2x8x9x11/window=3/stride=2/padding=1/nan=ignore/data=nan",
        "average_include_padding/forward/{}/2x16x13x12/window=3/stride=1/padding=1/data=nan",
        "average_exclude_padding/forward/{}/2x8x6x9x8/window=3/stride=2/padding=1/ceil",
        "average_include_padding/backward/{}/2x8x6x9x8/window=2x3x2/stride=2x1x3/padding=1",
        "average_exclude_padding/backward/{}/2x24x10x12/window=3/stride=2/ceil/data=positive",
    ],
)
def test_poolings(each_candidate, case, dtype):
    case_id = f"pool/{case.format(dtype)}/in=nhwc/out=nhwc"
    results = each_candidate(lambda target: catalog.run(case_id, target))
    assert len(results) > 1
    assert [result.message for result in results if result.status != "pass"] == []

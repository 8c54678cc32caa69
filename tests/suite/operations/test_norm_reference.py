"""Normalization's references agree with PyTorch, and its bounds admit each sound algorithm."""

import random
from dataclasses import replace

import numpy as np
import pytest

from conformance.cases import catalog, ids
from conformance.errors import UsageError
from conformance.judging.checks import prepared
from conformance.operations import OPERATIONS
from conformance.operations.norm import with_numpy
from conformance.running import hunt, runner
from conformance.targets import load

NORM = OPERATIONS["norm"]
SMALL = [case for case in NORM.cases() if case.cost < 25_000]


def exact_outputs(case, inputs):
    found = {name: np.empty(case.tensors[name].shape) for name in case.outputs}
    for name, output in found.items():
        for box in NORM.boxes(case, name):
            output[box] = NORM.estimate(case, inputs, box, name).value
    return found


def torch_outputs(torch, case, arrays):
    functional, epsilon = torch.nn.functional, case["epsilon"]
    given = {name: torch.tensor(array.copy()) for name, array in arrays.items()}
    x, scale = given["x"].requires_grad_(), given["scale"].requires_grad_()
    bias = given.get("bias", torch.zeros_like(scale)).requires_grad_()
    running = given.get("running_mean"), given.get("running_var")
    if case.mode == "batch":
        settings = not case["inference"], case["momentum"], epsilon
        y, *saved = torch.native_batch_norm(x, scale, bias, *running, *settings)
    elif case.mode == "instance":
        y = torch.instance_norm(x, scale, bias, None, None, True, 0, epsilon, False)
        saved = torch.native_layer_norm(x, x.shape[2:], None, None, epsilon)[1:]
    elif case.mode == "layer":
        y, *saved = torch.native_layer_norm(x, scale.shape, scale, bias, epsilon)
    else:
        y = functional.rms_norm(x, scale.shape, scale, epsilon)
        saved = None, torch.ops.aten._fused_rms_norm(x, scale.shape, scale, epsilon)[1]
    if case.is_gradient:
        gradients = torch.autograd.grad(y, (x, scale, bias), given["dy"], allow_unused=True)
        return dict(zip(("dx", "dscale", "dbias"), gradients, strict=True))
    return given | {"y": y, "mean": saved[0], "inverse_std": saved[1]}


@pytest.mark.parametrize("direction", NORM.directions)
@pytest.mark.parametrize("mode", NORM.modes)
def test_the_reference_agrees_with_torch_in_float64(mode, direction):
    torch = pytest.importorskip("torch")
    cases = [case for case in SMALL if (case.mode, case.direction) == (mode, direction)]
    cases = [case for case in cases if case["data"] in ("typical", "small", "spike", "nan")]
    assert len(cases) > 30
    for case in (replace(case, dtype="float64").but(wide_scale=False) for case in cases):
        arrays = prepared(case).arrays
        theirs = torch_outputs(torch, case, arrays)
        with np.errstate(invalid="ignore"):
            ours = exact_outputs(case, arrays)
        for name, values in ours.items():
            expected = theirs[name].detach().numpy().reshape(values.shape)
            np.testing.assert_allclose(values, expected, 1e-9, 1e-9, err_msg=f"{name}, {case.id}")


def in_turn(rows):
    return rows.cumsum(1)[:, -1] / rows.shape[1]


def two_passes(rows):
    mean = in_turn(rows)
    return mean, in_turn(np.square(rows - mean[:, None]))


def shifted_sums(rows):
    shifted = rows - rows[:, :1]
    mean = in_turn(shifted)
    return rows[:, 0] + mean, in_turn(shifted * shifted) - mean * mean


def merged(parts):
    """Chan's update, from parts of (count, mean, variance). With single values it is Welford's."""
    total, mean, squares = 0, np.float32(0), np.float32(0)
    for count, other, variance in parts:
        gap, total = other - mean, total + count
        mean = mean + gap * (count / total)
        squares = squares + (variance * count + gap * gap * (count * (total - count) / total))
    return mean, squares / total


def welford(rows):
    return merged((1, column, 0) for column in rows.T)


def shifted_sums_in_lanes(rows):
    lanes = (rows[:, lane::64] for lane in range(min(64, rows.shape[1])))
    return merged((lane.shape[1], *shifted_sums(lane)) for lane in lanes)


@pytest.mark.parametrize("algorithm", [two_passes, shifted_sums, welford, shifted_sums_in_lanes])
def test_a_sound_algorithm_meets_the_bounds(monkeypatch, algorithm):
    def moments(x, mode, axes):
        shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
        rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(np.prod(shape), -1)
        return [moment.reshape(shape) for moment in algorithm(rows)]

    monkeypatch.setattr(with_numpy, "_moments", moments)
    cases = [c for c in NORM.cases() if c.mode != "rms" and not c.is_gradient and c.cost < 10**5]
    results = [catalog.run(case.id, load("numpy")) for case in cases]
    assert {result.id: result.message for result in results if result.status != "pass"} == {}


def test_the_default_run_has_a_thousand_cases_and_each_plan_is_made_by_one_worker():
    sizes = catalog.select(["norm/*"])
    assert len(sizes) >= 1000
    problems = [set(map(ids.planned_problem, batch)) for batch in runner.batches(sizes)]
    assert sum(map(len, problems)) == len(set().union(*problems)) < len(sizes) / 4


def test_hunted_cases_are_aligned_and_can_be_made_smaller():
    chance = random.Random(0)
    cases = [hunt.draw(chance, ["norm"], 1, 2**14) for _ in range(300)]
    assert len({(case.mode, case.direction) for case in cases}) == 8
    layouts = {tensor.layout for case in cases for tensor in case.tensors.values()}
    assert layouts == {"nchw", "nhwc", "transposed"}
    assert all(any(hunt.smaller(case)) for case in cases if case.cost > 1)
    assert "fail" not in {catalog.run(case.id, load("numpy")).status for case in cases}


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("batch/forward/int8/2x3", "float dtype"),
        ("batch/forward/float32/6", "N, C"),
        ("batch/forward/float32/1x3/running", "more than one value"),
        ("batch/forward/float32/2x3/momentum=0.5", "goes with running"),
        ("batch/forward/float32/2x3/engine=legacy_fft", "legacy_spatial"),
        ("batch/backward/float32/2x3/inference", "a gradient has no"),
        ("layer/forward/float32/2x3/axes=3", "last axes"),
        ("layer/forward/float32/2x3/running", "only a batch norm"),
        ("layer/forward/float32/2x3/epsilon=0", "positive"),
        ("layer/forward/float32/2x3/wide_scale", "16-bit"),
        ("rms/forward/float32/2x3/misaligned=bias", "has no bias"),
        ("rms/forward/float32/2x3/no_bias", "only the layer norm"),
    ],
)
def test_an_id_that_makes_no_sense_is_refused(rest, reason):
    with pytest.raises(UsageError, match=reason):
        ids.parse(f"norm/{rest}")

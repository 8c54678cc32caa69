"""Convolution's reference against plain loops, and what its data, bounds and ids promise."""

import itertools
import random
import time

import numpy as np
import pytest
from planted_faults import target_with

from conformance import targets
from conformance.cases import catalog, ids
from conformance.cases.engines import Configuration, Reach, pinned
from conformance.errors import UsageError
from conformance.judging import checks
from conformance.operations import OPERATIONS
from conformance.operations.convolution import bounds, causes, geometry, reference
from conformance.running import hunt

CONVOLUTION = OPERATIONS["convolution"]
PLAIN = "convolution/plain/forward/float32/2x4x9x9/filters=6/window=3"


def expected_of(case, inputs):
    value = np.full(case.tensors["out"].shape, np.nan)
    for box in CONVOLUTION.boxes(case):
        value[box] = CONVOLUTION.estimate(case, inputs, box).value
    return value


def by_loops(case, inputs):
    parts = {geometry.PARTS[case.direction][name]: a.astype(float) for name, a in inputs.items()}
    written, axes = geometry.PARTS[case.direction]["out"], geometry.axes(case)
    parts[written] = np.zeros(geometry.shapes(case)[written])
    channels, filters = parts["w"].shape[1], case["filters"] // case["groups"]
    for y_at, w_at in itertools.product(np.ndindex(parts["y"].shape), np.ndindex(parts["w"].shape)):
        pairs = zip(axes, y_at[2:], w_at[2:], strict=True)
        place = [y * axis.stride + tap * axis.dilation - axis.before for axis, y, tap in pairs]
        if y_at[1] == w_at[0] and all(0 <= n < a.size for n, a in zip(place, axes, strict=True)):
            at = {"x": (y_at[0], w_at[0] // filters * channels + w_at[1], *place)}
            at |= {"w": w_at, "y": y_at}
            one, other = (parts[name][at[name]] for name in "xwy" if name != written)
            parts[written][at[written]] += one * other
    return parts[written]


@pytest.mark.parametrize("box_size", [1, 40, reference.PATCH_ELEMENTS])
@pytest.mark.parametrize("direction", geometry.DIRECTIONS)
@pytest.mark.parametrize(
    "problem",
    [
        "2x2x23/filters=3/window=3/stride=2/padding=5/padding_after=1/dilation=2",
        "1x4x6x7/filters=2/window=2x3/stride=3x1/padding=0x4/dilation=1x2/groups=2",
        "2x2x3x2x4/filters=2/window=2x1x3/stride=1x2x2/padding=1x1x0/groups=2",
    ],
)
def test_the_reference_agrees_with_loops(monkeypatch, problem, direction, box_size):
    monkeypatch.setattr(reference, "PATCH_ELEMENTS", box_size)
    case = ids.parse(f"convolution/plain/{direction}/float32/{problem}/data=typical")
    inputs = CONVOLUTION.inputs(case)
    np.testing.assert_allclose(expected_of(case, inputs), by_loops(case, inputs), 1e-12, 1e-13)


def test_exact_data_has_no_zero_term_and_sums_that_the_output_holds():
    cases = [c for c in CONVOLUTION.cases() if c.dtype == "bfloat16" and c["data"] == "exact"]
    cases.sort(key=geometry.terms)
    assert geometry.terms(cases[-1]) > 60_000
    for case in cases:
        first, second, *_ = (inputs := CONVOLUTION.inputs(case)).values()
        assert {*np.unique(first.astype(int)), *np.unique(second.astype(int))} <= {-1, 1}
        assert abs(value := expected_of(case, inputs)).max() < 256, case.id
        assert value.size < 100 or len(np.unique(value)) > 1, case.id


def test_exact_sums_fit_where_an_image_is_nearly_the_datas_period():
    case = ids.parse("convolution/plain/backward_filter/bfloat16/16x16x256x256/filters=16/window=1")
    assert expected_of(case, CONVOLUTION.inputs(case)).std() < 40  # 8 deviations are to be 256


@pytest.mark.parametrize("note", ["FFT", "WINOGRAD"])
def test_a_transform_gets_a_bound_far_below_one_term(note):
    def status(error, notes):
        case = pinned(ids.parse(PLAIN), Configuration("4,default", Reach.INDEX, frozenset(notes)))
        return checks.run_case(case, target_with(lambda call: call.result() + error)).status

    assert (status(1e-5, []), status(1e-5, [note]), status(1e-2, [note])) == (
        "fail",
        "pass",
        "fail",
    )


def test_a_real_fft_is_within_its_bound():
    case = ids.parse("convolution/plain/forward/float32/1x256x30x30/filters=4/window=3")
    inputs = CONVOLUTION.inputs(case)
    x, w = (np.fft.rfft2(array, (32, 32)) for array in inputs.values())
    y = np.fft.irfft2(np.einsum("nchw,kchw->nkhw", x, w.conj()))[..., :28, :28]
    error, bound = abs(y - expected_of(case, inputs)).max(), bounds.tolerance(case, ["FFT"])
    assert y.dtype == np.float32 and bound / 100 < error < bound < 1e-3


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("/groups=4", "groups must divide"),
        ("/dilation=5", "does not fit"),
        ("/stride=1x1x1", "stride must have 1 or 2 values"),
        ("/engine=best", "is no engine"),
        ("/engine=3,size=2", "no knob 'size'"),
        ("/engine=legacy_algo_1", "not one of legacy_implicit_gemm"),
        ("/knobs=100", "over 99"),
    ],
)
def test_a_bad_id_is_refused_with_the_reason(ending, reason):
    with pytest.raises(UsageError, match=reason):
        ids.parse(PLAIN + ending)


def test_a_costly_reference_is_refused_at_once():
    start = time.process_time()
    with pytest.raises(UsageError, match=r"its reference costs 2\^4.*the limit is 2\^41"):
        ids.parse("convolution/plain/forward/float16/64x2048x128x128/filters=2048/window=7")
    assert time.process_time() - start < 1


def test_an_engine_never_changes_the_inputs():
    endings = "", "/engine=precompiled/knobs=2", "/ENGINE = 76, Tile_Size=2,stages=3"
    cases = [ids.parse(PLAIN + ending) for ending in endings]
    assert cases[-1]["engine"] == "76,stages=3,tile_size=2"
    assert len({checks.prepared(case).memory.tobytes() for case in cases}) == 1


def test_the_default_run_samples_the_engines_that_compile_and_one_option_adds_them():
    default = catalog.select(["convolution/*"])
    assert len(default) > 2000 and 10 < sum(not ids.engine(key) for key in default) < 50
    assert "precompiled" not in map(ids.engine, catalog.on_all_engines(default))


def test_hunted_cases_are_valid_varied_and_right_on_numpy():
    chance, sound = random.Random(0), targets.load("numpy")
    cases = [hunt.draw(chance, ["convolution"], 1, 2**12) for _ in range(150)]
    assert {catalog.run(case.id, sound).status for case in cases} == {"pass"}
    assert len({(case.direction, len(case.shape)) for case in cases}) == 9
    assert any(case["knobs"] for case in cases) and not any(map(causes.may_fault, cases))

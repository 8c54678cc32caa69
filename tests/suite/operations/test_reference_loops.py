"""The pooling reference against plain loops, its cost, and judging box by box."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from planted_faults import target_with

from conformance import targets
from conformance.cases import ids, shapes
from conformance.cases.numerics import FORMATS
from conformance.errors import UsageError
from conformance.judging import checks
from conformance.operations import OPERATIONS, pooling
from conformance.operations.pooling import reference, sliding

SOUND = targets.load("numpy")
axes = st.builds(
    sliding.Axis, st.integers(1, 20), st.integers(1, 5), st.integers(-9, 25), st.integers(1, 9)
)
rows = st.lists(st.sampled_from([*range(-9, 9), math.inf, -math.inf, math.nan]), max_size=40)


def members(windows, index, length):
    start = index * windows.step - windows.before
    return [i for i in range(start, start + windows.size) if 0 <= i < length]


@pytest.mark.parametrize(
    ("combine", "neutral"), [(np.add, 0), (np.maximum, -np.inf), (np.fmax, np.nan)]
)
@given(rows, axes, st.integers(0, 1))
def test_slide(combine, neutral, row, windows, axis):
    values = np.array([row, row[::-1]], float)
    with np.errstate(invalid="ignore"):
        expected = [
            combine.reduce(values[:, members(windows, i, len(row))], 1, initial=neutral)
            for i in range(windows.outputs)
        ]
        actual = sliding.slide(np.moveaxis(values, 1, axis), axis, windows, combine, neutral)
    np.testing.assert_array_equal(np.moveaxis(actual, axis, 0), expected)


@given(axes, st.integers(1, 40))
def test_spread(windows, length):
    values, expected = 2.0 ** np.arange(windows.outputs), np.zeros(length)
    for index, value in enumerate(values):
        expected[members(windows, index, length)] += value
    np.testing.assert_array_equal(sliding.spread(values, 0, windows, length), expected)


def looped(case, x, dy):
    """Pooling and its gradient, one window at a time."""
    y, dx = np.zeros(dy.shape), np.zeros(x.shape)
    for index in np.ndindex(dy.shape):
        geometry = zip(index[2:], x.shape[2:], case["window"], case["stride"], case["padding"])  # noqa: B905
        spans = [range(i * s - p, min(i * s - p + w, n + p)) for i, n, w, s, p in geometry]
        padded = [(*index[:2], *place) for place in itertools.product(*spans)]
        inside = [p for p in padded if all(0 <= i < n for i, n in zip(p, x.shape, strict=True))]
        if case.mode.startswith("max"):
            sharers, divisor = [max(inside, key=x.__getitem__)], 1  # `max` keeps the first
        else:
            sharers, divisor = inside, len(padded if "include" in case.mode else inside)
        y[index] = sum(x[place] for place in sharers) / divisor
        for place in sharers:
            dx[place] += dy[index] / divisor
    return y, dx


@st.composite
def pooling_cases(draw):
    rank = draw(st.integers(1, 3))

    def sizes(low, *highs):
        return "x".join(str(draw(st.integers(low, high))) for high in highs)

    window = sizes(1, *[(12, 5, 3)[rank - 1]] * rank)
    text = (
        f"pool/{draw(st.sampled_from(OPERATIONS['pool'].modes))}/backward/float32/"
        f"{sizes(1, 2, 2, *[(40, 9, 5)[rank - 1]] * rank)}/window={window}/"
        f"stride={sizes(1, *[4] * rank)}/"
        f"padding={sizes(0, *(int(n) - 1 for n in window.split('x')))}/"
        f"{'ceil/' * draw(st.booleans())}data=ties"
    )
    try:
        return ids.parse(text)
    except UsageError:
        return assume(False)


@given(pooling_cases(), st.sampled_from([1, 7, 10**6]))
def test_pooling_in_boxes_of_any_size_agrees_with_loops(case, limit):
    inputs = case.operation.inputs(case)
    x, dy = inputs["x"], inputs["dy"]
    y, dx = looped(case, x.astype(float), dy.astype(float))
    for box in shapes.boxes(y.shape, limit * 3):
        np.testing.assert_allclose(reference.forward(case, x, box).value, y[box], 1e-14, 1e-14)
    for box in shapes.boxes(x.shape, limit * 3):
        value = reference.backward(case, dy, x, box).value
        np.testing.assert_allclose(value, dx[box], 1e-14, 1e-14)
    assert checks.run_case(case, SOUND).status == "pass"


def test_a_float64_average_is_exact_beyond_float64():
    case = ids.parse(
        "pool/average_include_padding/forward/float64/1x1x999/window=999/data=positive"
    )
    x = case.operation.inputs(case)["x"]
    value = reference.forward(case, x, (slice(0, 1),) * 3).value.flat[0]
    exact = sum(map(Fraction, x.flat)) / 999
    assert abs(Fraction(*value.as_integer_ratio()) / exact - 1) < 2**-58


def test_nan_in_one_channel_leaves_the_bound_of_another_alone():
    case = ids.parse("pool/average_include_padding/backward/float32/1x2x9/window=3/stride=1")
    inputs, box = case.operation.inputs(case), next(case.operation.boxes(case))
    before = case.operation.estimate(case, inputs, box).error
    inputs["dy"][0, 0] = np.nan
    assert np.array_equal(case.operation.estimate(case, inputs, box).error[0, 1], before[0, 1])


@pytest.mark.parametrize("dtype", FORMATS)
def test_max_pooling_is_exact(dtype):
    case = ids.parse(f"pool/max/forward/{dtype}/2x3x9x9/window=3")
    box = next(case.operation.boxes(case))
    assert case.operation.estimate(case, case.operation.inputs(case), box)[1:] == (None, 0, None)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("mode", ["max", "average_exclude_padding"])
def test_the_cost_does_not_grow_with_the_window(mode, direction, monkeypatch):
    combined = []

    class Counted:
        def __init__(self, combine):
            self.combine = combine

        def __call__(self, a, b, **keywords):
            combined.append(a.size)
            return self.combine(a, b, **keywords)

        def accumulate(self, a, axis):
            combined.append(a.size)
            return self.combine.accumulate(a, axis)

    def slide(values, axis, windows, combine, neutral, slide=sliding.slide):
        return slide(values, axis, windows, Counted(combine), neutral)

    def work(window):
        case = ids.parse(f"pool/{mode}/{direction}/float32/1x1x40000/window={window}/stride=1")
        inputs = case.operation.inputs(case)
        combined.clear()
        for box in case.operation.boxes(case):
            case.operation.estimate(case, inputs, box)
        return sum(combined)

    monkeypatch.setattr(pooling, "BOX", 1000)
    monkeypatch.setattr(reference, "slide", slide)
    monkeypatch.setattr(sliding, "slide", slide)
    assert 0 < max(map(work, (100, 1000, 4000, 20000))) < 1.5 * work(10)


@given(st.lists(st.integers(1, 7), min_size=1, max_size=4).map(tuple), st.integers(1, 60))
def test_boxes_cover_each_element_once(shape, limit):
    visits = np.zeros(shape)
    for box in shapes.boxes(shape, limit):
        assert visits[box].size <= limit
        visits[box] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize(
    "pattern",
    [
        "activation/swish/{}/float32/2x3x5/in=nhwc/beta=0.5",
        "softmax/log/{}/float32/3x4x3",
        "softmax/accurate/{}/float32/3x2x3/axis=instance",
        "pool/max/{}/float32/1x2x21/window=2/stride=1/data=ties",
        "pool/average_exclude_padding/{}/float32/2x1x23/window=3/stride=2/padding=1/ceil",
    ],
)
def test_small_boxes_find_a_wrong_element_wherever_it_is(pattern, direction, monkeypatch):
    case = ids.parse(pattern.format(direction))
    whole, shape = checks.run_case(case, SOUND), case.operation.shapes(case)["out"]

    def smallest(shape, limit, least=None):
        return shapes.boxes(shape, 1, least)

    monkeypatch.setattr(f"{type(case.operation).__module__}.boxes", smallest)
    assert len(list(case.operation.boxes(case))) > 2
    assert whole.status == "pass" and checks.run_case(case, SOUND) == whole
    for index in np.ndindex(shape):

        def spoil(call, index=index):
            call.run().flat[np.ravel_multi_index(index, shape)] += 0.01

        message = checks.run_case(case, target_with(spoil)).message
        assert message.startswith(f"wrong: 1 of {math.prod(shape)} outputs. At {index}:")

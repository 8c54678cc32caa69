"""A call that finds what an earlier one prepared is checked, and right, all the same."""

import enum

import numpy as np
import pytest
import stand_in as stand_ins
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cudnn_ctypes as cudnn
from cudnn_ctypes._execution import routes, tasks

pytestmark = pytest.mark.usefixtures("any_gpu")
X = np.random.default_rng(0).integers(-4, 5, (6, 2, 4, 4, 4)).astype(np.float32)
CALLS = {
    "legacy": lambda x, **out: cudnn.activation(x, "relu", **out),
    "graph": lambda x, **out: cudnn.activation(x, "abs", **out),
    "repaired": lambda x, **out: cudnn.pool(x, "max", 1, **out),
    "staged": lambda x, **out: cudnn.softmax(x[:, ::-1], **out),
    "convolution": lambda x, **out: cudnn.convolution(x, x[:1, :, :1, :1], **out),
}


@pytest.fixture
def planned(monkeypatch):
    """The launchers that are made, from a cold start."""
    stand_ins.forget_plans()
    made, launcher = [], routes.launcher
    monkeypatch.setattr(routes, "launcher", lambda *given: made.append(given) or launcher(*given))
    yield made
    made.clear()
    stand_ins.forget_plans()


@pytest.mark.parametrize("name", CALLS)
def test_new_addresses_need_no_new_plan(planned, name):
    call, expected = CALLS[name], []
    for host in X:
        stand_ins.forget_plans()
        expected.append(call(cudnn.to_device(host)).numpy())
    stand_ins.forget_plans()
    planned.clear()
    x, out = cudnn.to_device(X), cudnn.DeviceArray(np.shape(expected), "float32")
    results = [call(x[index]) for index in range(len(X))]
    for index in range(len(X)):
        call(x[index], out=out[index])
    assert_array_equal([result.numpy() for result in results], expected)
    assert_array_equal(out.numpy(), expected)
    assert len(planned) == 2  # with and without out=


@pytest.mark.parametrize(
    "function", [cudnn.softmax, lambda x, out: cudnn.activation(x, "relu", out=out)]
)
def test_overlaps_are_checked_at_every_address(function):
    memory = cudnn.to_device(np.ones(64, "f"))
    for length in 8, 12:
        for start in 24 + length, 24, 24 - length, 24:
            function(memory[24:][:length], out=memory[start:][:length])
        for start in 20 + length, 28 - length:
            with pytest.raises(ValueError, match="out partly overlaps x"):
                function(memory[24:][:length], out=memory[start:][:length])


def test_arrays_that_interleave_are_told_from_those_that_overlap():
    memory = cudnn.to_device(-np.ones((3, 16), "f"))
    cudnn.activation(memory[:, :8], "relu", out=memory[:, 8:])
    assert_array_equal(memory.numpy(), np.tile(np.repeat([-1, 0], 8), (3, 1)))
    with pytest.raises(ValueError, match="out partly overlaps x"):
        cudnn.activation(memory[:, :8], "relu", out=memory[:, 4:12])


def test_packed_arrays_of_every_shape_share_one_plan(planned):
    for length in range(1, 40):
        host = np.linspace(-1, 1, 6 * length, dtype="f").reshape(2, length, 3)
        x = cudnn.to_device(host).transpose(0, 2, 1)
        y = cudnn.activation(x, "relu")
        assert_array_equal(y.numpy(), host.transpose(0, 2, 1).clip(0))
        assert length == 1 or y.strides == x.strides
    assert len(planned) == 1


@settings(max_examples=60)
@given(st.data())
def test_an_activation_writes_just_its_output_whatever_came_before(data):
    shape = data.draw(st.lists(st.integers(0, 4), max_size=3).map(tuple))
    host = np.linspace(-3, 3, 2 * 5**3, dtype="f").reshape(2, 5, 5, 5)
    memory, expected = cudnn.to_device(host), host.copy()
    is_dense = data.draw(st.booleans())
    cut = (
        *[0] * (3 - len(shape)),
        *(slice(n if i == 0 or not is_dense else None) for i, n in enumerate(shape)),
    )
    axes = data.draw(st.permutations(range(len(shape))))
    side, mode = data.draw(st.integers(0, 1)), data.draw(st.sampled_from(["tanh", "relu"]))
    x, out = (memory[index, *cut].transpose(axes) for index in (0, side))
    cudnn.activation(x, mode, out=out)
    expected[side, *cut] = np.tanh(host[0, *cut]) if mode == "tanh" else host[0, *cut].clip(0)
    assert_allclose(memory.numpy(), expected, rtol=1e-6)


def test_an_array_too_long_for_one_call_is_still_divided(planned, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SPAN", 16)
    for length in 8, 40:
        host = np.linspace(-1, 1, length, dtype="f")
        assert_array_equal(cudnn.activation(cudnn.to_device(host), "relu").numpy(), host.clip(0))
    assert [len(plan.launches) for plan, *_ in planned] == [1, 3]


def test_options_that_look_alike_are_told_apart():
    x, one = cudnn.to_device(np.ones((1, 1, 4, 4), "f")), np.float32(1)
    for alpha in one, one.view(np.int32), enum.IntEnum("Factor", "one two").two, 3:
        assert cudnn.activation(x, "relu", alpha=alpha).numpy().max() == alpha
    for good, bad in (2, 2.0), ((2, 2), (2, 2.0)), ([2, 2], [2.0, 2]), (np.int32(2), np.float32(2)):
        assert cudnn.pool(x, "max", good).shape == (1, 1, 2, 2)
        with pytest.raises(TypeError, match="window must be an integer"):
            cudnn.pool(x, "max", bad)
    window = [2, 2]
    cudnn.pool(x, "max", window)
    window[0] = 4
    assert cudnn.pool(x, "max", window).shape == (1, 1, 1, 2)


def test_none_is_no_input_and_a_host_array_no_output():
    x = cudnn.to_device(X)
    cudnn.activation(x, "relu")
    with pytest.raises(TypeError, match="x is not on a GPU"):
        cudnn.activation(None, "relu", out=x)
    with pytest.raises(TypeError, match="out is not on a GPU"):
        cudnn.activation(x, "relu", out=X)

"""The array functions as a user calls them, on the stand-in and on a real GPU."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import wraps

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cudnn_ctypes as cudnn
from cudnn_ctypes._device.array import array_over
from cudnn_ctypes._device.views import View
from cudnn_ctypes._execution import dispatch, routes

pytestmark = pytest.mark.usefixtures("any_gpu")
X = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)


def on_gpu(values, dtype="float32"):
    return cudnn.to_device(np.asarray(values, dtype))


def test_nan_propagates_by_default():
    x = on_gpu([[[1, np.nan]]])
    assert_array_equal(cudnn.activation(x, "relu").numpy(), [[[1, np.nan]]])
    assert np.isnan(cudnn.pool(x, "max", 2).numpy()).all()
    assert cudnn.pool(x, "max", 2, nan="ignore").numpy() == 1


def test_alpha_is_a_double_for_float64():
    x = on_gpu([0.1, 3], "float64")
    assert_array_equal(cudnn.activation(x, "relu", alpha=0.5).numpy(), [0.05, 1.5])
    assert_array_equal(cudnn.activation(x, "relu", alpha=0.1).numpy(), [0.1 * 0.1, 0.1 * 3])


def test_softmax_is_the_accurate_one():
    assert_array_equal(cudnn.softmax(on_gpu([-1000] * 512)).numpy(), [1 / 512] * 512)


def test_empty_arrays():
    assert cudnn.softmax(on_gpu(np.empty((0, 10)))).numpy().shape == (0, 10)
    assert cudnn.softmax(on_gpu(np.empty((3, 0)))).shape == (3, 0)
    assert cudnn.pool(on_gpu(np.empty((0, 3, 4, 4))), "max", 2).shape == (0, 3, 2, 2)
    assert cudnn.activation(on_gpu([]), "gelu").shape == (0,)
    assert cudnn.bind(cudnn.activation, on_gpu([]), "relu")().shape == (0,)


def test_average_without_padding_over_ones():
    y = cudnn.pool(on_gpu(np.ones((1, 1, 3, 3))), "average_exclude_padding", 2, stride=1, padding=1)
    assert_array_equal(y.numpy(), np.ones((1, 1, 4, 4)))


def test_a_batch_over_65535():
    x = np.random.default_rng(1).integers(0, 99, (65536, 1, 1, 512), np.int8).astype(np.float32)
    y = cudnn.pool(on_gpu(x), "average_include_padding", (1, 2))
    assert np.array_equal(y.numpy(), (x[..., ::2] + x[..., 1::2]) / 2)


def test_max_poolings_gradient_repeats():
    rng = np.random.default_rng(2)
    x = on_gpu(rng.normal(size=(4, 8, 65, 65)))
    y = cudnn.pool(x, "max", 3, stride=2)
    dy = on_gpu(rng.normal(size=y.shape))
    first, second = (cudnn.pool_backward(dy, x, y, "max", 3, stride=2).numpy() for _ in range(2))
    assert first.tobytes() == second.tobytes()
    assert first.sum() == pytest.approx(dy.numpy().sum(), abs=1e-2)


@pytest.mark.parametrize("rank", [0, 1, 9, 12])
def test_any_rank(rank):
    host = np.random.default_rng(rank).normal(size=(3,) * rank).astype(np.float32)
    index = (slice(None, None, -2),) * rank
    result = cudnn.activation(on_gpu(host)[index], "relu")
    assert_array_equal(result.numpy(), np.maximum(host[index], 0))


def test_the_output_keeps_the_inputs_layout():
    x = on_gpu(X.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    assert cudnn.activation(x, "tanh").strides == cudnn.softmax(x, 2).strides == x.strides
    assert cudnn.pool(x, "max", [2, 2]).strides == (48, 4, 24, 12)


@st.composite
def views(draw, shape, broadcast):
    """A view of `shape` on 2000 elements, with any order, gaps, directions and offset."""
    strides, step = [0] * len(shape), 1
    for axis in draw(st.permutations(range(len(shape)))):
        factor = draw(st.sampled_from([1, 1, 1, 2, -1] + [0] * broadcast))
        strides[axis], step = step * factor, step * max(1, abs(factor)) * shape[axis]
    view = View(shape, tuple(strides))
    return view._replace(offset=draw(st.integers(0, 3)) - view.bounds[0])


@settings(max_examples=120)
@given(st.data(), st.lists(st.integers(1, 3), min_size=3, max_size=4).map(tuple))
def test_any_layouts_give_what_packed_arrays_give(data, shape):
    memory = [on_gpu(np.random.default_rng(n).normal(size=2000)) for n in range(4)]
    a, b, c, out = (
        array_over(m._memory, data.draw(views(shape, m is not memory[3])), m.dtype) for m in memory
    )
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    window = {"window": 3, "stride": 1, "padding": 1}
    call = data.draw(
        st.sampled_from(
            [
                lambda a, b, c, **k: cudnn.activation(a, "tanh", **k),
                lambda a, b, c, **k: cudnn.activation_backward(a, b, c, "sigmoid", **k),
                lambda a, b, c, **k: cudnn.softmax(a, axis, **k),
                lambda a, b, c, **k: cudnn.softmax_backward(a, b, axis, **k),
                lambda a, b, c, **k: cudnn.pool(a, "max", **window, **k),
                lambda a, b, c, **k: cudnn.pool_backward(
                    a, b, c, "average_exclude_padding", **window, **k
                ),
            ]
        )
    )
    *packed, expected = (cudnn.to_device(array.numpy()) for array in (a, b, c, out))
    before = memory[3].numpy()
    call(*packed, out=expected, beta=0.5)
    assert call(a, b, c, out=out, beta=0.5) is out
    assert_allclose(out.numpy(), expected.numpy(), atol=1e-5)
    assert np.count_nonzero(memory[3].numpy() != before) <= out.size


def test_interleaved_views_do_not_overlap():
    x = on_gpu([-1, 9, 2, 9])
    cudnn.activation(x[::2], "relu", out=x[1::2])
    assert_array_equal(x.numpy(), [-1, 0, 2, 2])


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: cudnn.activation(X, "relu"), TypeError, "x is not on a GPU"),
        (lambda x: cudnn.activation(x, "relu", out=X), TypeError, "out is not on a GPU"),
        (lambda x: cudnn.activation(x[:, 1:], "relu", out=x[:, :2]), ValueError, "partly overlaps"),
        (lambda x: cudnn.activation(x, "relu", out=x[::-1]), ValueError, "partly overlaps x"),
        (lambda x: cudnn.activation(x, "relu", beta=1), ValueError, "beta .* needs out="),
        (lambda x: cudnn.activation(x, "relu", out=on_gpu(X[1])), ValueError, "out has shape"),
        (lambda x: cudnn.activation(x, "relu", out=on_gpu(X, "f2")), TypeError, "out is float16"),
        (lambda x: cudnn.activation(x, "mish"), ValueError, "mode must be one of"),
        (lambda x: cudnn.activation(x, "power", coef=2), ValueError, r"coef=\(a, b, g\)"),
        (lambda x: cudnn.activation(x, "elu", coef={}), TypeError, "options must be"),
        (lambda x: cudnn.activation(x, "relu", alpha=1e-50), ValueError, "does not fit"),
        (lambda x: cudnn.activation(x, "relu", engine="fast"), ValueError, "engine must be"),
        (lambda x: cudnn.activation(x, "gelu", engine="legacy"), ValueError, "lacks gelu"),
        (lambda x: cudnn.activation(on_gpu(X, "f8"), "gelu"), ValueError, "no engine for float64"),
        (lambda x: cudnn.activation(on_gpu(X, "i1"), "tanh"), TypeError, "int8"),
        (lambda x: cudnn.activation_backward(x[1], x, x, "relu"), ValueError, "shapes must be"),
        (lambda x: cudnn.softmax(on_gpu(X, "i1")), TypeError, "integer"),
        (lambda x: cudnn.softmax(x, 4), ValueError, "axis 4 is out of range"),
        (lambda x: cudnn.softmax(x, engine="graph"), ValueError, "no graph engine"),
        (lambda x: cudnn.pool(x, "max", 3, padding=4), ValueError, "padding .*4.* window .*3"),
        (lambda x: cudnn.pool(x, "max", 1, out=x), ValueError, "in place"),
        (lambda x: cudnn.pool(x, "max", (2, 2, 2)), ValueError, "window must have 2 values"),
        (lambda x: cudnn.pool(x, "max", 6), ValueError, "does not fit"),
        (lambda x: cudnn.pool(x[0, 0], "max", 2), ValueError, "1 to 3 spatial axes"),
        (lambda x: cudnn.pool_backward(x, x, x, "max", 2), ValueError, "y has shape"),
        (lambda x: cudnn.bind(np.tanh, x), TypeError, "one of the array functions"),
        (lambda x: cudnn.bind(wraps(cudnn.softmax)(lambda x: x), x), TypeError, "one of the array"),
    ],
)
def test_refusals_name_their_cause_and_touch_nothing(call, kind, words):
    x = on_gpu(X)
    with pytest.raises(kind, match=words) as caught:
        call(x)
    assert isinstance(caught.value, cudnn.Error)
    assert_array_equal(x.numpy(), X)


@pytest.mark.parametrize(
    ("call", "good", "bad"),
    [
        (lambda x, v, **k: cudnn.pool(x, "max", v, **k), 2, 2.0),
        (lambda x, v, **k: cudnn.pool(x, "max", v, **k), (2, 2), (2, 2.0)),
        (lambda x, v, **k: cudnn.pool(x, "max", 2, stride=v, **k), [1, 1], np.ones(2)),
        (lambda x, v, **k: cudnn.softmax(x, v, **k), 1, 1.0),
        (lambda x, v, **k: cudnn.softmax(x, alpha=v, **k), 2, 2 + 0j),
        (lambda x, v, **k: cudnn.activation(x, "elu", coef=v, **k), 2, Decimal(2)),
    ],
)
def test_an_earlier_call_does_not_excuse_an_equal_value_of_a_wrong_type(call, good, bad):
    x = on_gpu(X)
    out = call(x, good)
    call(x, good, out=out)
    for keywords in {}, {"out": out}:
        with pytest.raises(cudnn.ArgumentTypeError):
            call(x, bad, **keywords)


def test_many_threads():
    def work(seed):
        rng = np.random.default_rng(seed)
        for size in rng.integers(1, 40, 25):
            host = rng.normal(size=(3, size)).astype(np.float32)
            assert_array_equal(
                cudnn.activation(on_gpu(host)[::-1], "relu").numpy(), host[::-1].clip(0)
            )
        return seed

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(16))) == list(range(16))


def test_caches_are_bounded(monkeypatch):
    monkeypatch.setattr(dispatch, "SHORTCUT_AFTER", {1})
    x = on_gpu(np.ones(1500))
    for size, _ in itertools.product(range(1, 1500), range(2)):
        cudnn.activation(x[:size], "relu", out=x[:size])
    assert len(dispatch._thread.routes) <= dispatch.CACHED_ROUTES < 1499
    assert 0 < len(dispatch._thread.shortcuts[cudnn.DeviceArray]) <= dispatch.CACHED_ROUTES
    assert routes._first_plan.cache_info().currsize <= routes.CACHED_PLANS


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_call_after_a_fork_is_refused():
    x = on_gpu(X)
    calls = [
        cudnn.bind(cudnn.activation, x, "relu", out=x),
        lambda: cudnn.activation(x, "relu", out=x),
        lambda: cudnn.softmax(x),
        x.numpy,
        cudnn.Handle,
    ]
    for call in calls:
        call()
    if not (child := os.fork()):
        refused = 0
        try:
            for call in calls:
                with pytest.raises(cudnn.DeviceError, match="forked after CUDA started"):
                    call()
                refused += 1
        finally:
            os._exit(refused)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == len(calls)

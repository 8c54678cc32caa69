"""Which launches a call makes, on which stream and in which order, as the stand-in logs them."""

import threading

import numpy as np
import pytest
import stand_in_graph
from numpy.testing import assert_allclose, assert_array_equal

import cudnn_ctypes as cudnn
from cudnn_ctypes._device import memory
from cudnn_ctypes._device.views import View
from cudnn_ctypes._execution.tasks import plan
from cudnn_ctypes._graph import engines
from cudnn_ctypes._internal.calls import Blend, Windows, pooling
from cudnn_ctypes._legacy import leases
from cudnn_ctypes._operations.pooling.legacy import Pooling

X = np.linspace(-4, 4, 24, dtype=np.float32).reshape(2, 3, 4)
LARGE = 2**18 + 77


def logged(stand_in, call):
    stand_in.driver.log.clear()
    result = call()
    return stand_in.driver.log[:], result


class WithInterface:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class WithDLPack:
    def __init__(self, array):
        self.__dlpack_array = array

    def __dlpack__(self, **options):
        return self.__dlpack_array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.__dlpack_array.__dlpack_device__()


def test_a_call_runs_on_its_arrays_stream_and_device(stand_in):
    cudnn.Handle(0)
    x = cudnn.to_device(X, device=1, stream=7)
    log, y = logged(stand_in, lambda: cudnn.activation(x, "relu"))
    assert (log, y.device) == ([("activation", 7)], 1)
    assert y.__cuda_array_interface__["stream"] == 7
    assert stand_in.driver.cuCtxGetDevice()[1] == 0  # the thread's device is as it was
    with pytest.raises(ValueError, match="out is on device 0, but x is on 1"):
        cudnn.activation(x, "relu", out=cudnn.to_device(X))


def test_other_streams_are_ordered_before_and_after(stand_in):
    x, out = cudnn.to_device(X, stream=5), cudnn.to_device(X, stream=7)
    for _ in range(2):  # the second call comes from the cache
        log, _ = logged(stand_in, lambda: cudnn.softmax(x, out=out))
        assert log == [("order", 5, 7), ("softmax", 7), ("repair", 7), ("order", 7, 5)]
    log, _ = logged(stand_in, lambda: cudnn.softmax(out, out=out, stream=9))
    assert log == [("order", 7, 9), ("repair", 9), ("softmax", 9), ("order", 9, 7)]


@pytest.mark.parametrize("wrap", [WithInterface, WithDLPack])
def test_an_unknown_librarys_memory_is_not_left_in_use(stand_in, wrap):
    x, out = wrap(cudnn.to_device(X, stream=5)), cudnn.to_device(X, stream=7)
    for call in lambda: cudnn.activation(x, "relu", out=out), cudnn.bind(cudnn.softmax, x, out=out):
        log, _ = logged(stand_in, call)
        launch = next(i for i, entry in enumerate(log) if entry[0] in ("activation", "softmax"))
        assert log[0][:2] == ("order", 5)
        assert log[launch - 1][::2] == ("order", 7)
        assert log[-1] == ("synchronize", 7)


def test_read_only_and_self_overlapping_outputs_are_refused(stand_in):
    x, out = cudnn.to_device(X), cudnn.to_device(X)
    with pytest.raises(ValueError, match="out is read-only"):
        cudnn.activation(x, "relu", out=WithInterface(out, data=(out.pointer, True)))
    with pytest.raises(ValueError, match="out overlaps itself"):
        cudnn.activation(x, "relu", out=WithInterface(out, strides=(0, 16, 4)))
    with pytest.raises(ValueError, match="x is not aligned"):
        cudnn.activation(WithInterface(out[:1], data=(out.pointer + 1, False)), "relu")


def test_bind_touches_nothing_and_its_step_only_launches(stand_in):
    host = np.linspace(-4, 4, LARGE).astype(np.float16)
    x = cudnn.to_device(host)
    step = cudnn.bind(cudnn.activation, x, "relu", out=x, alpha=2)
    assert_array_equal(x.numpy(), host)
    assert len(stand_in.driver.allocations) == 1
    log, result = logged(stand_in, step)
    assert result is x
    assert {entry[0] for entry in log} <= {"activation", "graph"}
    assert_array_equal(x.numpy(), 2 * host.clip(0))


@pytest.mark.parametrize(
    ("mode", "dtype", "cheaper", "expected"),
    [
        ("tanh", "float16", "graph", "graph"),
        ("tanh", "float16", "activation", "activation"),
        ("relu", "float32", "graph", "graph"),
        ("tanh", "float32", "graph", "activation"),  # the graph's would miss the bound
        ("elu", "float16", "activation", "graph"),  # the legacy call's would
        ("sigmoid", "float32", "activation", "graph"),
    ],
)
def test_bind_takes_the_fastest_engine_that_meets_the_bound(
    stand_in, mode, dtype, cheaper, expected
):
    stand_in.driver.prices = {"graph": 100, "activation": 100, cheaper: 1}
    step = cudnn.bind(cudnn.activation, cudnn.to_device(np.ones(LARGE, dtype)), mode)
    assert logged(stand_in, step)[0][0][0] == expected


def test_a_call_that_repeats_only_launches(stand_in):
    """The stand-in has no way to begin a capture, which would trip other threads."""
    x, out = cudnn.to_device(X, stream=7), cudnn.to_device(X * 0, stream=7)
    step = cudnn.bind(cudnn.activation, x, "relu", out=out, beta=1)
    stand_in.driver.log.clear()
    for _ in range(100):
        cudnn.activation(x, "relu", out=out, beta=1)
        step()
    assert stand_in.driver.log == [("activation", 7)] * 200
    assert_allclose(out.numpy(), 200 * X.clip(0), rtol=1e-5)


def test_one_shot_calls_share_their_plans_and_build_none_needlessly(stand_in):
    before = stand_in_graph.Plan.built
    cudnn.activation(cudnn.to_device(np.ones(LARGE, "float16")), "tanh")
    assert stand_in_graph.Plan.built == before
    for size, slope in (1, 0.1), (1000, 0.2), (2**16, 3), (2**16 + 5, 0.1):
        host = np.linspace(-4, 4, size, dtype=np.float32)
        y = cudnn.activation(cudnn.to_device(host), "leaky_relu", coef=slope)
        assert_allclose(y.numpy(), np.where(host > 0, host, slope * host))
    assert stand_in_graph.Plan.built == before + 1


def test_steps_share_a_handle_and_keep_their_own_streams(stand_in):
    arrays = [cudnn.to_device(np.ones(LARGE, "f8"), stream=5 + n % 2) for n in range(6)]
    steps = [cudnn.bind(cudnn.activation, x, "relu", out=x) for x in arrays]
    assert len(stand_in.streams) == 1
    log, _ = logged(stand_in, lambda: [step() for step in steps])
    assert log == [("activation", 5), ("activation", 6)] * 3


def test_a_step_keeps_its_handle_after_its_thread_has_ended(stand_in):
    x, steps = cudnn.to_device(X), []
    for _ in range(2):
        thread = threading.Thread(target=lambda: steps.append(cudnn.bind(cudnn.softmax, x)))
        thread.start()
        thread.join()
    assert len(stand_in.streams) == 2


def test_a_step_refuses_an_array_that_has_changed(stand_in):
    x, block = cudnn.to_device(X.ravel()[:8]), cudnn.to_device(X.ravel())
    out = WithInterface(block[:8])
    step = cudnn.bind(cudnn.activation, x, "relu", out=out)
    out.__cuda_array_interface__ = block[1:9].__cuda_array_interface__
    with pytest.raises(ValueError, match="has changed"):
        step()


def test_bind_survives_a_graph_engine_that_does_not_compile(stand_in, monkeypatch):
    monkeypatch.setattr(engines, "Graph", lambda *_: cudnn.raw.check("finalize", 4001))
    x = cudnn.to_device(np.ones(LARGE, "float16"))
    step = cudnn.bind(cudnn.activation, x, "elu")
    assert logged(stand_in, step)[0] == [("activation", 0), ("repair", 0)]
    with pytest.raises(cudnn.StatusError, match="COMPILATION_FAILED"):
        cudnn.activation(x, "gelu")


def test_memory_dropped_during_a_capture_is_freed_after_it(stand_in):
    older = WithInterface(cudnn.to_device(X))
    stand_in.driver.capturing = 7
    newer = cudnn.DeviceArray(3, "float32", stream=7)
    stand_in.driver.log.clear()
    del older
    assert stand_in.driver.log == []
    stand_in.driver.capturing = None
    log, _ = logged(stand_in, lambda: cudnn.DeviceArray(3, "float32"))
    assert log == [("synchronize", "device"), ("free", 1)]
    assert newer.shape == (3,)


def test_what_a_capture_allocates_lives_as_long_as_its_graph(stand_in):
    driver, x = stand_in.driver, cudnn.to_device(X, stream=7)
    driver.capturing = 7
    y = cudnn.softmax(cudnn.activation(x[::-1], "abs"))  # with scratch, and a plan
    driver.capturing = None
    assert len(driver.allocations) == 3
    assert logged(stand_in, y.numpy)[0][0] == ("synchronize", "device")
    del y
    cudnn.DeviceArray(1, "float32")
    assert len(driver.allocations) == 3
    (destroy,) = driver.graph_destructors
    destroy()
    cudnn.DeviceArray(1, "float32")
    assert len(driver.allocations) == 1


def test_a_gpu_with_no_memory_pools(stand_in, monkeypatch):
    monkeypatch.setattr(leases, "SMALL_WORKSPACE", 0)
    stand_in.driver.attributes["SUPPORTED"] = 0
    x = cudnn.to_device(X)
    log, y = logged(stand_in, lambda: cudnn.activation(x[::-1], "relu"))
    assert log[-2:] == [("synchronize", "device"), ("free", "at once")]  # the staged copy
    assert_array_equal(y.numpy(), X[::-1].clip(0))


def test_a_small_block_is_reused_only_where_no_other_stream_can_need_it(stand_in, monkeypatch):
    monkeypatch.setattr(memory, "LARGEST_SPARE", 256)
    log, first = logged(stand_in, lambda: cudnn.to_device(X).pointer)
    assert ("free", 1) not in log
    others = cudnn.to_device(X, stream=7), cudnn.to_device(X, device=1), cudnn.to_device(X[0])
    assert first not in [array.pointer for array in others]
    exported = WithInterface(cudnn.to_device(X))
    assert exported.array.pointer == first
    del exported
    assert stand_in.driver.log[-2:] == [("synchronize", "device"), ("free", 1)]
    arrays = [cudnn.to_device(X) for _ in range(50)]
    assert len({array.pointer for array in arrays}) == 50
    del arrays
    assert len(stand_in.driver.allocations) == len(others) + memory.MOST_SPARES


def test_only_a_few_streams_keep_a_workspace(stand_in):
    for stream in range(10, 30):
        y = cudnn.softmax(cudnn.to_device(X, stream=stream)[::-1])
        assert_allclose(y.numpy().sum(-1), 1, rtol=1e-6)
    assert len(stand_in.driver.allocations) == leases.MOST_STREAMS + 1


def test_a_capture_does_not_get_the_kept_workspace(stand_in):
    x, out = cudnn.to_device(X, stream=7)[::-1], cudnn.to_device(X, stream=7)
    for capturing in None, None, 7, None:
        stand_in.driver.capturing = capturing
        log, _ = logged(stand_in, lambda: cudnn.activation(x, "relu", out=out, beta=1))
        assert (("free", 7) in log) == bool(capturing)
    assert_allclose(out.numpy(), X + 4 * X[::-1].clip(0), rtol=1e-6)


def test_memory_made_on_the_per_thread_stream_is_ordered_for_other_threads(stand_in):
    x = cudnn.to_device(X, stream=2)
    log, _ = logged(stand_in, lambda: cudnn.softmax(x, out=x, stream=2))
    assert log == [("order", 1, 2), ("repair", 2), ("softmax", 2), ("order", 2, 1)]


@pytest.mark.parametrize(("window", "most"), [(2, 4), (4096, 600)])
def test_a_large_nhwc_tensor_is_planned_in_few_launches(stand_in, window, most):
    x, y = (View.packed((1, 256, n, n), (0, 2, 3, 1)) for n in (4096, 4096 // window))
    windows = Windows.checked(window, None, 0, 2)
    task = Pooling(
        views={"x": x, "out": y._replace(buffer=1)},
        dtypes=dict.fromkeys(("x", "out"), np.dtype("f2")),
        outputs=("out",),
        direction="forward",
        blend=Blend(),
        is_repaired=False,
        settings=pooling.Settings("max", windows),
    )
    assert len(plan(task).launches) <= most

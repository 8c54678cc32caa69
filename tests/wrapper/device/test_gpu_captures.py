"""Users' CUDA graphs and threads, on a real GPU."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cudnn_ctypes as cudnn
from cudnn_ctypes._device import captures, cuda

pytestmark = pytest.mark.gpu
X = np.random.default_rng(0).normal(size=(4, 6, 8)).astype(np.float32)
SLOW = 200_000_000  # GPU cycles: about 0.1 s


def test_capture_with_torch(torch):
    x = torch.zeros(2, 4, 6, 8, device="cuda")
    a, b, c, d = (torch.empty_like(x) for _ in range(4))
    dropped = torch.from_dlpack(cudnn.to_device(X))
    step, graph = cudnn.bind(cudnn.activation, a, "tanh", out=b), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        del dropped
        cudnn.pool(x, "max", 3, stride=1, padding=1, out=a)
        step()
        cudnn.softmax(b[..., ::2], 1, out=c[..., ::2])  # staged
        cudnn.activation(b, "gelu", out=d)  # with a plan built during the capture
        e = cudnn.activation(cudnn.activation(x, "relu"), "swish", coef=0) + 1
    for _ in range(3):
        x.normal_()
        graph.replay()
        expected = torch.nn.functional.max_pool2d(x, 3, 1, 1).tanh()
        torch.testing.assert_close(c[..., ::2], expected[..., ::2].softmax(1))
        torch.testing.assert_close(d, torch.nn.functional.gelu(expected))
        torch.testing.assert_close(e, x.relu() / 2 + 1)


def test_our_own_result_from_a_capture_is_right_on_every_replay(torch):
    x, graph = cudnn.to_device(X), torch.cuda.CUDAGraph()
    source = torch.from_dlpack(x)
    with torch.cuda.graph(graph):
        torch.cuda._sleep(SLOW)
        y = cudnn.activation(
            cudnn.activation(x, "relu", stream=torch.cuda.current_stream()), "relu"
        )
    step = cudnn.bind(cudnn.activation, y, "relu")
    readers = y.numpy, lambda: cudnn.activation(y, "relu").numpy(), lambda: step().numpy()
    for value, read in enumerate(readers * 2, 1):
        source.fill_(value)
        graph.replay()
        assert (read() == value).all()


@pytest.mark.parametrize("kind", ["cupy", "own"])
def test_results_from_a_cupy_capture(cupy, kind):
    source, stream = cupy.ones(5, "f"), cupy.cuda.Stream(non_blocking=True)
    x = source if kind == "cupy" else cudnn.to_device(np.ones(5, "f"))
    source = cupy.from_dlpack(x)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        y = cudnn.activation(cudnn.activation(x[::-1], "relu", stream=stream), "relu", alpha=2)
        graph = stream.end_capture()
        for value in 1, 2, 3:
            source.fill(value)
            graph.launch(stream)
            assert_array_equal(y.get() if kind == "cupy" else y.numpy(), [2 * value] * 5)


def test_a_graphs_memory_is_released_with_it(cupy):
    x, stream = cudnn.to_device(X), cupy.cuda.Stream(non_blocking=True)
    before = set(captures._held)
    stream.begin_capture()
    cudnn.activation(x, "relu", stream=stream)
    graph = stream.end_capture()
    (number,) = set(captures._held) - before
    graph.launch(stream)
    cudnn.to_device(X)
    assert number in captures._held
    del graph
    gc.collect()
    deadline = time.monotonic() + 5
    while number in captures._held:
        assert time.monotonic() < deadline
        cudnn.to_device(X)


def test_repeated_calls_can_be_captured(cupy):
    x, stream = cupy.ones(5, "f"), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream:
        total = cupy.zeros_like(x)
        step = cudnn.bind(cudnn.activation, x, "relu", out=total, beta=1)
        stream.begin_capture()
        for _ in range(100):
            step()
            cudnn.activation(x, "relu", out=total, beta=1)
        graph = stream.end_capture()
        assert total.sum() == 0
        graph.launch(stream)
        step()
        cudnn.activation(x, "relu", out=total, beta=1)
        assert_array_equal(total.get(), [202] * 5)


@pytest.mark.parametrize("non_blocking", [False, True])
def test_capture_with_a_named_stream(cupy, non_blocking):
    x, dropped = cudnn.to_device(X), cudnn.to_device(X)
    stream = cupy.cuda.Stream(non_blocking=non_blocking)
    stream.begin_capture()
    del dropped
    cudnn.activation(x, "tanh", out=x, stream=stream)
    graph = stream.end_capture()
    assert_array_equal(x.numpy(), X)
    graph.launch(stream)
    stream.synchronize()
    assert_allclose(x.numpy(), np.tanh(X), rtol=1e-6)


def test_calls_binds_and_frees_beside_a_thread_that_waits_for_the_device():
    end = time.monotonic() + 60
    failed = threading.Event()

    def repeat(action):
        count = 0
        try:
            while time.monotonic() < end and not failed.is_set():
                action(count := count + 1)
        finally:
            failed.set()
        return count

    def wait(_):
        with cuda.device(0).active():
            cuda.call("cuCtxSynchronize")
        time.sleep(0.001)

    def work(count):
        host = X[:, : 1 + count % 6]
        x = cudnn.to_device(host)
        y = cudnn.bind(cudnn.softmax, x[::-1] if count % 2 else x)()
        for _ in range(70):
            cudnn.activation(x, "relu", out=x)
        if count % 50 == 0:  # large enough for bind to time its candidates
            cudnn.bind(cudnn.activation, cudnn.DeviceArray(2**18, "float16"), "tanh")()
        assert y.__cuda_array_interface__  # so that freeing it waits for the device
        assert_allclose(y.numpy().sum(-1), 1, rtol=1e-5)
        assert_array_equal(x.numpy(), host.clip(0))

    with ThreadPoolExecutor(3) as pool:
        assert min(pool.map(repeat, (wait, work, work))) > 10

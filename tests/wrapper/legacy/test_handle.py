import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cudnn_ctypes as cudnn

SHAPE = (2, 3, 4, 4)
X, DY = np.random.default_rng(0).normal(size=(2, *SHAPE)).astype(np.float32)


@pytest.fixture
def handle(any_gpu):
    with cudnn.Handle() as made:
        yield made


def described(*hosts):
    """Descriptor, array, descriptor, array, ..."""
    pairs = [(cudnn.TensorDescriptor(h.shape, h.dtype), cudnn.to_device(h)) for h in hosts]
    return [item for pair in pairs for item in pair]


def test_no_gpu_is_said_with_its_remedy():
    code = "import cudnn_ctypes; cudnn_ctypes.Handle()"
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    text = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True
    ).stderr
    assert "NoDeviceError" in text
    assert "install one" in text or "CUDA_VISIBLE_DEVICES is ''" in text


def test_activation_blends_at_an_offset(handle):
    desc, buffer = cudnn.TensorDescriptor(SHAPE, "float32"), np.ones(2 * X.size + 9, np.float32)
    buffer[3 : 3 + X.size] = X.ravel()
    memory, tanh = cudnn.to_device(buffer), cudnn.ActivationDescriptor("tanh")
    handle.activation_forward(tanh, desc, memory[3:], desc, memory[101:], alpha=2, beta=0.5)
    buffer[101 : 101 + X.size] = 2 * np.tanh(X.ravel()) + 0.5
    assert_allclose(memory.numpy(), buffer, atol=1e-6)


def test_activation_backward_in_place(handle):
    y_desc, y, dy_desc, dy, x_desc, x = described(np.tanh(X), DY, X)
    tanh = cudnn.ActivationDescriptor("tanh")
    handle.activation_backward(tanh, y_desc, y, dy_desc, dy, x_desc, x, dy_desc, dy)
    assert_allclose(dy.numpy(), DY * (1 - np.tanh(X) ** 2), atol=1e-6)


def test_a_buffer_may_be_the_view_that_is_described(handle):
    whole = cudnn.to_device(X)
    view, desc = (
        whole[:, 1:, ::2],
        cudnn.TensorDescriptor((2, 2, 2, 4), "f4", strides=(48, 16, 8, 1)),
    )
    handle.activation_forward(cudnn.ActivationDescriptor("relu"), desc, view, desc, view)
    expected = X.copy()
    expected[:, 1:, ::2] = np.maximum(X[:, 1:, ::2], 0)
    assert_array_equal(whole.numpy(), expected)


def test_pooling_there_and_back(handle):
    pooled = X.reshape(2, 3, 2, 2, 2, 2).max((3, 5))
    x_desc, x, y_desc, y, _, dy, _, dx = described(X, pooled * 0, pooled + 1, X)
    pooling = cudnn.PoolingDescriptor("max", (2, 2))
    handle.pooling_forward(pooling, x_desc, x, y_desc, y)
    handle.pooling_backward(pooling, y_desc, y, y_desc, dy, x_desc, x, x_desc, dx)
    assert_array_equal(y.numpy(), pooled)
    assert_array_equal(dx.numpy(), np.where(pooled.repeat(2, 2).repeat(2, 3) == X, X + 1, 0))


@pytest.mark.parametrize(("mode", "axes"), [("channel", 1), ("instance", (1, 2, 3))])
def test_softmax_there_and_back(handle, mode, axes):
    desc, y, _, dy = described(X, DY)
    handle.softmax_forward(desc, y, desc, y, mode=mode)
    handle.softmax_backward(desc, y, desc, dy, desc, dy, mode=mode)
    exact = np.exp(X) / np.exp(X).sum(axes, keepdims=True)
    assert_allclose(y.numpy(), exact, rtol=1e-5)
    assert_allclose(dy.numpy(), exact * (DY - (exact * DY).sum(axes, keepdims=True)), atol=1e-6)


def test_work_goes_to_the_handles_device_and_stream(stand_in):
    desc, x = cudnn.TensorDescriptor(SHAPE, "float32"), cudnn.to_device(X, device=1, stream=5)
    handle, relu = cudnn.Handle(1, stream=7), cudnn.ActivationDescriptor("relu")
    stand_in.driver.log.clear()
    handle.activation_forward(relu, desc, x, desc, x)
    assert stand_in.driver.log == [("order", 5, 7), ("activation", 7), ("order", 7, 5)]
    assert repr(handle) == "Handle(device=1, stream=7)"
    with pytest.raises(ValueError, match="x is on device 1, the handle on 0"):
        cudnn.Handle(0).activation_forward(relu, desc, x, desc, x)


@pytest.mark.parametrize(
    ("buffer", "kind", "words"),
    [
        (lambda x: X, TypeError, "y is not on a GPU"),
        (lambda x: x.pointer, TypeError, "y is not on a GPU"),
        (lambda x: cudnn.to_device(X.astype("f2")), TypeError, "y is float16, but its descriptor"),
        (lambda x: cudnn.to_device(X.ravel())[1:], ValueError, "y has 95 elements, .* needs 96"),
        (lambda x: cudnn.DeviceArray(200, "f4")[::2], ValueError, "y is a view of shape"),
        (lambda x: x[1:], ValueError, "y partly overlaps x"),
    ],
)
def test_bad_buffers_are_refused_by_name(handle, buffer, kind, words):
    desc, x = cudnn.TensorDescriptor(SHAPE, "float32"), cudnn.DeviceArray(200, "float32")
    with pytest.raises(kind, match=words):
        handle.activation_forward(cudnn.ActivationDescriptor("relu"), desc, x, desc, buffer(x))


@pytest.mark.parametrize(
    ("shape", "window", "padding"),
    [
        ((1, 1, 1, 9000000), (1, 1025), 0),
        ((1, 1, 4096, 4096), (1, 256), 0),
        ((1, 1, 4096, 4096), (1, 513), (0, 256)),
        ((1, 1, 32, 320001), (3, 255), (1, 127)),
        ((1, 1, 1, 70000000), (1, 31), 0),
        ((1, 1, 2, 2, 2300000), (1, 1, 300), 0),
    ],
)
def test_planes_that_cudnn_gets_wrong_are_refused(handle, shape, window, padding):
    pooling = cudnn.PoolingDescriptor("max", window, stride=1, padding=padding)
    x = cudnn.TensorDescriptor(shape, "float32")
    y = cudnn.TensorDescriptor(pooling.output_shape(x), "float32")
    with pytest.raises(ValueError, match="leaves output unwritten or kills"):
        handle.pooling_forward(pooling, x, None, y, None)
    with pytest.raises(ValueError, match="leaves output unwritten or kills"):
        handle.pooling_backward(pooling, y, None, y, None, x, None, x, None)


def test_other_calls_that_cudnn_gets_wrong_are_refused(handle):
    desc, x, _, y = described(X, X)
    nhwc = cudnn.TensorDescriptor(SHAPE, "float32", layout="nhwc")
    volume = cudnn.TensorDescriptor((2, 3, 2, 2, 4), "float32", layout="nhwc")
    spaced = cudnn.TensorDescriptor((2, 40, 1, 1), "float32", strides=(48, 1, 1, 1))
    elu = cudnn.ActivationDescriptor("elu", coef=-1)
    for call, words in [
        (lambda: handle.softmax_forward(desc, x, nhwc, y), "differ in strides"),
        (lambda: handle.softmax_forward(spaced, x, spaced, y), "gaps only between"),
        (lambda: handle.softmax_forward(volume, x, volume, y), "5-D NHWC"),
        (lambda: handle.softmax_forward(*described(X.astype("i1")) * 2), "int8"),
        (lambda: handle.activation_backward(elu, *[desc, x] * 3, desc, y), "coef is positive"),
        (
            lambda: handle.pooling_forward(
                cudnn.PoolingDescriptor("max", (2, 2)), desc, x, desc, y
            ),
            "y has shape",
        ),
        (
            lambda: handle.pooling_forward(
                cudnn.PoolingDescriptor("max", (1, 1)), desc, x, desc, x
            ),
            "in place",
        ),
        (lambda: handle.softmax_forward(desc, x, desc, y, alpha=1e39), "does not fit the C float"),
        (lambda: handle.softmax_forward(x, desc, desc, y), "x_desc must be a TensorDescriptor"),
    ]:
        with pytest.raises(cudnn.Error, match=words):
            call()


def test_use_after_close(handle):
    arguments = described(X, X)
    handle.close()
    with pytest.raises(cudnn.ClosedError, match="Handle is closed"):
        handle.softmax_forward(*arguments)

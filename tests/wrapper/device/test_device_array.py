import gc

import ml_dtypes
import numpy as np
import pytest
from cuda.core.utils import StridedMemoryView
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices

import cudnn_ctypes as cudnn

HOST = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


@pytest.mark.parametrize("host", [HOST, HOST.T, HOST[::-1, 1], np.float16(3), HOST[:0]])
def test_a_round_trip(any_gpu, host):
    array = cudnn.to_device(host)
    assert (array.shape, array.dtype) == (host.shape, host.dtype)
    np.testing.assert_array_equal(array.numpy(), host, strict=True)


@settings(max_examples=60)
@given(basic_indices(HOST.shape, allow_newaxis=True))
def test_indexing_is_numpys(any_gpu, index):
    np.testing.assert_array_equal(cudnn.to_device(HOST)[index].numpy(), HOST[index], strict=True)


def test_views_of_views(any_gpu):
    view = cudnn.to_device(HOST)[1:, ::-1].transpose(2, 0, 1)[::2, 1]
    np.testing.assert_array_equal(view.numpy(), HOST[1:, ::-1].transpose(2, 0, 1)[::2, 1])


def test_what_would_read_gpu_memory_on_the_host_is_refused(any_gpu):
    array = cudnn.to_device(HOST)
    for attempt in (lambda: array[[0, 1]], lambda: array[True], lambda: np.asarray(array)):
        with pytest.raises(cudnn.ArgumentTypeError):
            attempt()
    with pytest.raises(IndexError):
        array[3]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.int8])
def test_dlpack_describes_the_view_and_keeps_it_alive(any_gpu, dtype):
    array = cudnn.to_device(HOST.astype(dtype))[1:, ::2]
    pointer, view = array.pointer, StridedMemoryView.from_dlpack(array, -1)
    assert (view.ptr, view.shape, view.strides) == (pointer, (2, 2, 5), (20, 10, 1))
    assert (view.dtype, view.device_id, view.is_device_accessible) == (dtype, 0, True)
    assert not view.readonly


def test_memory_lives_as_long_as_a_view_or_a_capsule(stand_in):
    view = cudnn.to_device(HOST)[1]
    capsule = cudnn.to_device(HOST).__dlpack__()
    gc.collect()
    assert len(stand_in.driver.allocations) == 2
    stand_in.driver.log.clear()
    del view
    assert stand_in.driver.log == [("free", 1)]
    del capsule  # its consumer may still be working on any stream
    assert stand_in.driver.log[1:] == [("synchronize", "device"), ("free", 1)]
    assert not stand_in.driver.allocations


def test_a_consumers_stream_waits_for_the_arrays(stand_in):
    array = cudnn.to_device(HOST, stream=7)
    assert array.__cuda_array_interface__["stream"] == 7
    stand_in.driver.log.clear()
    for stream in 7, -1, 9, None:
        array.__dlpack__(stream=stream)
    assert stand_in.driver.log == [("order", 7, 9), ("order", 7, 1)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: cudnn.to_device(np.arange(3)), "dtype must be one of"),
        (lambda: cudnn.DeviceArray((2, -1), "float32"), "negative"),
        (lambda: cudnn.DeviceArray((2**40, 2**40), "float32"), "too large"),
        (lambda: cudnn.DeviceArray(3, "float32", device=99), "no device 99"),
        (lambda: cudnn.DeviceArray(3, "float32", stream="main"), "stream must be"),
    ],
)
def test_refusals(any_gpu, make, words):
    with pytest.raises(cudnn.Error, match=words):
        make()

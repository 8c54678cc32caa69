"""`raw` and the descriptors, against the real libcudnn. None of this needs a GPU."""

import ctypes
import gc
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cudnn_ctypes as cudnn
from cudnn_ctypes import raw
from cudnn_ctypes._arguments import int_array


def test_import_loads_nothing():
    code = (
        "import sys, cudnn_ctypes as c; c.activation, c.Handle, c.bind;"
        "print([m for m in sys.modules if m.startswith(('cuda.', 'conformance'))],"
        "'libcudnn' in open('/proc/self/maps').read())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[] False"


def test_every_public_name_exists_and_every_exception_is_an_error():
    values = [getattr(cudnn, name) for name in cudnn.__all__]
    exceptions = [v for v in values if isinstance(v, type) and issubclass(v, Exception)]
    assert len(exceptions) > 5
    assert all(issubclass(exception, cudnn.Error) for exception in exceptions)


def test_a_failed_status_names_the_function_the_status_and_the_condition():
    tensor = cudnn.TensorDescriptor((1, 1, 1, 1), "float32")
    sizes = int_array((1, 0, 1, 1))
    with pytest.raises(cudnn.StatusError) as caught:
        raw.cudnnSetTensorNdDescriptor(tensor.pointer, raw.CUDNN_DATA_FLOAT, 4, sizes, sizes)
    assert str(caught.value).startswith(
        "cudnnSetTensorNdDescriptor returned CUDNN_STATUS_BAD_PARAM"
    )
    assert "dimA" in caught.value.detail


def test_raw_has_enums_as_types_and_as_members():
    assert raw.cudnnPoolingMode_t.CUDNN_POOLING_MAX is raw.CUDNN_POOLING_MAX
    assert raw.cudnnGetVersion() // 10000 == 9
    with pytest.raises(AttributeError):
        raw.cudnnRNNForward  # noqa: B018


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, np.float32, "float64", "int8"])
def test_a_tensor_reads_back(dtype):
    tensor = cudnn.TensorDescriptor((2, 3, 4, 5), dtype, layout="nhwc")
    assert (tensor.shape, tensor.strides, tensor.dtype) == ((2, 3, 4, 5), (60, 1, 15, 3), dtype)


def test_settings_come_from_cudnn():
    tensor = cudnn.TensorDescriptor((1, 1, 1), "float32")
    raw.cudnnSetTensor4dDescriptorEx(tensor.pointer, raw.CUDNN_DATA_HALF, 1, 2, 3, 4, 90, 40, 9, 2)
    expected = "TensorDescriptor(shape=(1, 2, 3, 4), dtype='float16', strides=(90, 40, 9, 2))"
    assert repr(tensor) == expected


@pytest.mark.parametrize(
    "descriptor",
    [
        lambda: cudnn.TensorDescriptor((2, 3, 4), "bfloat16", strides=(40, 1, 5)),
        lambda: cudnn.ActivationDescriptor("swish", coef=1.5),
        lambda: cudnn.ActivationDescriptor("relu", nan="ignore"),
        lambda: cudnn.PoolingDescriptor("max", (3, 2, 1), padding=(1, 1, 0), deterministic=False),
    ],
)
def test_repr_rebuilds_a_descriptor_and_close_ends_it(descriptor):
    with descriptor() as made:
        names = {type(made).__name__: type(made)}
        assert repr(eval(repr(made), names)) == repr(made)
    made.close()
    assert repr(made).startswith("<closed ")
    with pytest.raises(cudnn.ClosedError):
        made.pointer  # noqa: B018


def test_a_descriptor_is_freed_once_even_if_its_setter_fails(monkeypatch):
    freed, destroy = [], raw.cudnnDestroyActivationDescriptor
    names = vars(raw)
    monkeypatch.setitem(
        names, "cudnnDestroyActivationDescriptor", lambda p: freed.append(destroy(p))
    )
    cudnn.ActivationDescriptor("tanh").close()
    monkeypatch.setitem(names, "cudnnSetActivationDescriptor", lambda *_: raw.check("set", 2000))
    with pytest.raises(cudnn.StatusError):
        cudnn.ActivationDescriptor("tanh")
    gc.collect()
    assert len(freed) == 2


@given(st.lists(st.tuples(*[st.integers(1, 9)] * 4), min_size=2, max_size=3))
def test_output_shapes_are_cudnns(axes):
    sizes, window, stride, padding = zip(
        *((n + w, w, s, (p - 1) % w) for n, w, s, p in axes), strict=True
    )
    tensor = cudnn.TensorDescriptor((2, 3, *sizes), "float32")
    pooling = cudnn.PoolingDescriptor("max", window, stride=stride, padding=padding)
    answer = (ctypes.c_int * (len(sizes) + 2))()
    raw.cudnnGetPoolingNdForwardOutputDim(pooling.pointer, tensor.pointer, len(answer), answer)
    assert pooling.output_shape(tensor) == tuple(answer)


def tensor(shape=(1, 1, 4, 4), dtype="float32", **options):
    return cudnn.TensorDescriptor(shape, dtype, **options)


def pooling(window=(3, 3), **options):
    return cudnn.PoolingDescriptor("max", window, **options)


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda: tensor((1, 1, 1, 2**32 + 4)), ValueError, "shape .* does not fit a C int"),
        (lambda: tensor((1, 2**16, 2**16, 2)), ValueError, "spans .* does not fit a C int"),
        (lambda: tensor(strides=(1, 1, 2**32 + 4, 1)), ValueError, "strides .* does not fit"),
        (lambda: tensor(strides=(1, 1, 0, 1)), ValueError, "strides must not be 0"),
        (lambda: tensor(strides=(4, 1)), ValueError, "strides must have 4 values"),
        (lambda: tensor(strides=(16, 16, 4, 1), layout="nhwc"), ValueError, "not both"),
        (lambda: tensor((1, 0, 4, 4)), ValueError, "shape must be at least 1"),
        (lambda: tensor((1, 1, 4.5, 4)), TypeError, "shape must be an integer"),
        (lambda: tensor((1,) * 9), ValueError, "2 to 8 axes"),
        (lambda: tensor(dtype="uint8"), TypeError, "dtype must be one of"),
        (lambda: tensor(dtype=">f4"), TypeError, "dtype must be one of"),
        (lambda: tensor(dtype=None), TypeError, "dtype must be one of"),
        (lambda: tensor(layout="chwn"), ValueError, "layout must be one of"),
        (lambda: pooling((3, 2**32 + 3)), ValueError, "window .* does not fit a C int"),
        (lambda: pooling(stride=2**32 + 1), ValueError, "stride .* does not fit a C int"),
        (lambda: pooling(padding=-1), ValueError, "padding must be at least 0"),
        (lambda: pooling(padding=4), ValueError, r"padding \(4, 4\) .* window \(3, 3\)"),
        (lambda: pooling((3,)), ValueError, "2 or 3 values"),
        (lambda: pooling((5, 5)).output_shape(tensor()), ValueError, "does not fit"),
        (lambda: pooling((2, 2, 2)).output_shape(tensor()), ValueError, "does not suit"),
        (lambda: cudnn.ActivationDescriptor("gelu"), ValueError, "mode must be one of"),
        (lambda: cudnn.ActivationDescriptor("clipped_relu"), ValueError, "ceiling"),
        (lambda: cudnn.ActivationDescriptor("tanh", coef=2), ValueError, "takes no coef"),
        (lambda: cudnn.ActivationDescriptor("elu", coef="1"), TypeError, "real number"),
        (lambda: cudnn.ActivationDescriptor("relu", nan=True), ValueError, "nan must be one of"),
    ],
)
def test_bad_arguments_are_refused_by_name(make, kind, words):
    with pytest.raises(kind, match=words) as caught:
        make()
    assert isinstance(caught.value, cudnn.Error)

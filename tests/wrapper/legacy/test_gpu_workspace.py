"""A legacy call that needs scratch memory, on a real GPU."""

import ctypes

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import cudnn_ctypes as cudnn
from cudnn_ctypes import raw
from cudnn_ctypes._internal.calls import Tensor, View, execute
from cudnn_ctypes._legacy.calls import LegacyCall, Scalar, Workspace, described
from cudnn_ctypes._legacy.descriptors import LegacyDescriptor, Recipe, Setter

pytestmark = pytest.mark.gpu


def test_a_convolution_by_fft_gets_its_workspace():
    chance, shapes = np.random.default_rng(0), [(2, 3, 9, 9), (4, 3, 3, 3), (2, 4, 7, 7)]
    hosts = [chance.integers(-4, 5, shape).astype(np.float32) for shape in shapes]
    dtype, algorithm = hosts[0].dtype, raw.CUDNN_CONVOLUTION_FWD_ALGO_FFT
    x, w, y = (Tensor(View.packed(s)._replace(buffer=i), dtype) for i, s in enumerate(shapes))
    layout = raw.CUDNN_DATA_FLOAT, raw.CUDNN_TENSOR_NCHW, 4, shapes[1]
    settings = 2, (0, 0), (1, 1), (1, 1), raw.CUDNN_CROSS_CORRELATION, raw.CUDNN_DATA_FLOAT
    weights = Recipe("Filter", (Setter("cudnnSetFilterNdDescriptor", layout),))
    convolution = Recipe("Convolution", (Setter("cudnnSetConvolutionNdDescriptor", settings),))
    made = [LegacyDescriptor(r) for r in (described(x)[0], weights, convolution, described(y)[0])]
    handle, size = cudnn.Handle(), ctypes.c_size_t()
    arrays = [cudnn.to_device(host) for host in hosts]
    pointers = (item.pointer for item in (handle, *made))
    raw.cudnnGetConvolutionForwardWorkspaceSize(*pointers, algorithm, size)
    assert size.value > 0

    before = Scalar(1, dtype), *described(x), weights, w, convolution, algorithm
    arguments = *before, Workspace(size.value), Scalar(0, dtype), *described(y)
    execute(LegacyCall("cudnnConvolutionForward", arguments), handle, [a.pointer for a in arrays])
    patches = sliding_window_view(hosts[0], (3, 3), (2, 3))
    expected = np.einsum("nchwrs,kcrs->nkhw", patches, hosts[1])
    assert_array_equal(np.rint(arrays[2].numpy()), expected)  # the exact results are integers

"""Sizes at which cuDNN refuses, crashes or leaves output unwritten, on a real GPU."""

import pytest

import cudnn_ctypes as cudnn
from conformance import targets
from conformance.cases import catalog

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch(torch):
    if torch.cuda.mem_get_info()[0] < 30 * 2**30:
        pytest.skip("needs 30 GiB of GPU memory")
    yield torch
    torch.cuda.empty_cache()


@pytest.mark.parametrize(
    "case_id",
    [
        "pool/max/forward/float32/1x1x32x320001/window=3x2049/stride=1/padding=1x1024",
        "pool/max/forward/float32/1x1x4096x4096/window=1x513/stride=1/padding=0x256",
        "pool/average_include_padding/forward/float16/1x1x9000000/window=1025/stride=1/padding=99",
        "pool/average_exclude_padding/backward/float32/1x1x9000000/window=300/stride=7/beta=1",
        "pool/average_include_padding/backward/float32/1x1x3000x3000/window=3000",
        "pool/max/backward/float32/1x65537x3x40/window=1x33/stride=1x7",
    ],
)
def test_divided_planes_and_batches(case_id):
    result = catalog.run(case_id, targets.load("cudnn-arrays"))
    assert result.status == "pass", result.message


@pytest.mark.parametrize("axis", [1, -1, 0])
def test_softmax_of_over_2_to_the_31_elements(torch, axis):
    x = torch.randn(2, 16, 8481, 8481, device="cuda")
    y = cudnn.softmax(x, axis)
    for start in range(0, 8481, 500):
        part = x[:, :, start : start + 500]
        torch.testing.assert_close(
            y[:, :, start : start + 500], part.softmax(axis), rtol=1e-4, atol=0
        )


@pytest.mark.parametrize("size", [2**31 - 1, 2**32 + 5])
@pytest.mark.parametrize("engine", ["legacy", "graph"])
def test_activation_of_2_to_the_31_elements_and_more(torch, size, engine):
    x = torch.randn(size, device="cuda", dtype=torch.float16)
    y = cudnn.activation(x, "relu", out=torch.full_like(x, -1), engine=engine)
    assert torch.equal(y, x.relu_())


def test_pooling_one_plane_of_over_2_to_the_31_elements(torch):
    x = torch.randn(1, 1, 2**16 + 2, 2**15, device="cuda", dtype=torch.float16)
    y = cudnn.pool(x, "max", 2)
    rows = torch.maximum(x[:, :, ::2], x[:, :, 1::2])
    assert torch.equal(y, torch.maximum(rows[..., ::2], rows[..., 1::2]))


def test_a_view_that_spans_over_2_to_the_31_elements(torch):
    x = torch.randn(3, 2**30 + 7, device="cuda", dtype=torch.float16)[:, :5]
    assert torch.equal(cudnn.activation(x, "relu"), x.relu())
    torch.testing.assert_close(cudnn.softmax(x, 0), x.softmax(0), atol=2e-3, rtol=0)


@pytest.mark.parametrize("mode", ["max", "average_exclude_padding"])
@pytest.mark.parametrize(
    ("plane", "window"),
    [
        ((1, 2**26 - 2048), (1, 32)),
        ((1, 2**23 - 2048), (1, 300)),
        ((2, 1, 2**23), (1, 1, 127)),
        ((2, 2**28), (2, 3)),
        ((2**14, 2**14 - 1), (2, 8)),
        ((2**13, 2**13), (40, 1)),  # the height does not count
    ],
)
def test_planes_just_inside_the_guard_are_all_written(torch, mode, plane, window):
    pooling = cudnn.PoolingDescriptor(mode, window, stride=1)
    x_desc = cudnn.TensorDescriptor((1, 1, *plane), "float32")
    y_desc = cudnn.TensorDescriptor(pooling.output_shape(x_desc), "float32")
    x = torch.ones(x_desc.shape, device="cuda")
    y, dx = (torch.full(d.shape, torch.nan, device="cuda") for d in (y_desc, x_desc))
    with cudnn.Handle() as handle:
        handle.pooling_forward(pooling, x_desc, x, y_desc, y)
        assert y.min().item() == pytest.approx(1) == y.max().item()
        handle.pooling_backward(pooling, y_desc, y, y_desc, y, x_desc, x, x_desc, dx)
        assert dx.sum().item() == pytest.approx(y.numel(), rel=1e-4)

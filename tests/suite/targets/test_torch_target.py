"""The PyTorch targets map the suite's conventions exactly, and hide none of PyTorch's errors."""

from unittest import SkipTest

import pytest
from command_line import cli, relu

from conformance import testing

torch = pytest.importorskip("torch")


@pytest.fixture(params=["torch-cpu", pytest.param("torch-cuda", marks=pytest.mark.gpu)])
def target(request):
    return request.param


def status(case, target):
    try:
        return testing.check(case, target).status
    except SkipTest as reason:  # which would otherwise skip the test that asked
        return str(reason)


CONFORMING = [
    *(
        f"activation/{mode}/{direction}/{dtype}/2x3x5x7/data={data}"
        for mode in ("tanh", "relu", "clipped_relu", "elu", "abs", "softplus", "exp")
        for direction, data in (("forward", "typical"), ("backward", "ties"))
        for dtype in ("bfloat16" if direction == "forward" else "float32", "float64")
    ),
    "activation/sigmoid/forward/float32/2x3x5/in=sliced/out=stepped/alpha=-1.7/beta=0.6",
    "activation/swish/backward/float32/2x3x5/in=broadcast",
    "activation/clipped_relu/backward/float32/999/coef=1/data=ties",
    "activation/elu/backward/float32/999/coef=0.5/data=ties",
    "activation/relu/forward/int8/2x3x5/in=offset",
    "pool/max/backward/float32/2x3x7x9/window=3x2/stride=2x1/padding=1x0/ceil/data=ties",
    "pool/average_include_padding/forward/float16/2x3x8/window=3/stride=2/padding=1/ceil",
    "pool/average_exclude_padding/backward/float64/1x2x5x6x7/window=3/padding=1/in=nhwc",
    "softmax/accurate/backward/float32/2x3x5/axis=instance",
    "softmax/log/forward/float64/2x3x5/axis=2/in=sliced",
    *(
        f"convolution/plain/{direction}/{problem}"
        for direction in ("forward", "backward_data", "backward_filter")
        for problem in (
            "float32/2x4x9/filters=6/window=2/stride=2/padding=3/padding_after=1/groups=2/beta=1",
            "float16/2x8x6x7/filters=8/window=2/padding=0x2/dilation=2x1/in=nhwc/out=nhwc",
            "float64/1x2x4x5x6/filters=3/window=2x1x3/data=typical",
        )
    ),
    "convolution/plain/forward/float32/2x4x6x7/filters=8/window=2/bias/activation=relu",
    *(
        f"norm/{mode}/{direction}/float32/3x4x5x6/data=mixed"
        for mode in ("batch", "instance", "layer", "rms")
        for direction in ("forward", "backward")
    ),
    "norm/batch/forward/float16/3x8x5x6/running/momentum=0.5/in=nhwc/out=nhwc",
    "norm/batch/forward/float32/3x8x5/inference",
    *(
        f"attention/plain/{direction}/float16/2x2x16x16/keys=24/{rest}/data=winner"
        for direction in ("forward", "backward")
        for rest in ("causal", "window=5/causal/bottom_right", "lengths=3x16/key_lengths=24x8")
    ),
]


def test_the_conventions_are_mapped(target, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    assert {case: status(case, target) for case in CONFORMING} == dict.fromkeys(CONFORMING, "pass")


@pytest.mark.parametrize(
    ("case", "lack"),
    [
        ("activation/power/forward/float32/5", "mode power"),
        ("activation/swish/forward/float32/5/coef=2", "swish"),
        ("activation/relu/forward/float32/5/nan=ignore", "nan=ignore"),
        ("activation/tanh/forward/float16/5/beta=1", "blend"),
        ("activation/tanh/forward/float32/5/inplace", "in-place"),
        ("activation/tanh/forward/float32/5/in=reversed", "negative strides"),
        ("pool/max/forward/float32/1x1x9/window=3/padding=2", "padding"),
        ("softmax/fast/forward/float32/2x3", "mode fast"),
    ],
)
def test_what_pytorch_lacks_is_declined(case, lack):
    assert lack in status(case, "torch-cpu")


def test_a_16_bit_sum_is_not_hidden_by_a_wider_dtype():
    case = "pool/max/backward/float16/1x2x700/window=257/stride=5/padding=100"
    with pytest.raises(AssertionError, match="wrong: "):
        testing.check(case, "torch-cpu")


def test_torch_cuda_tests_nothing_without_a_gpu(tmp_path):
    out = cli(tmp_path, 3, "run", relu(5), "--target", "torch-cuda", "--allow-cpu")
    assert out.startswith("NOTHING TESTED on torch-cuda. PyTorch ")

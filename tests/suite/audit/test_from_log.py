"""From real logs to ids."""

import re

import pytest
from api_logs import calls_in, log, marked

from conformance.cases import ids
from conformance.judging.arena import Arena
from conformance.targets.placement import tensor_in


def memory_of(case):
    """What cuDNN is told of each tensor, but for axes of length 1."""
    arena = Arena(case, fill=False).allocate()
    tensors = {name: tensor_in(arena, array) for name, array in arena.arrays.items()}
    return {
        name: ([n for n in t.view.shape if n > 1], t.view.steps, t.dtype, t.alignment)
        for name, t in tensors.items()
    }


def meaning(case):
    spelling = {"in", "out", "w", "y", "stats", "strides", "misaligned", "axes", "graph"}
    spelling |= {"lengths", "key_lengths", "tf32"}  # the log has only hints of these
    options = {name: case[name] for name in case.operation.options if name not in spelling}
    return case.operation, case.mode, case.direction, options


@pytest.mark.parametrize("version", ["9.19", "9.14"])
def test_the_suites_own_calls_come_back_as_their_cases(version):
    parts = {key: part for key, part in marked(version).items() if "leaky_relu" not in key}
    assert len(parts) > 95
    for case_id, part in parts.items():
        original, (call,) = ids.parse(case_id), calls_in(part)
        assert (call.reason, call.count) == ("", 1), case_id
        found = ids.parse(call.id)
        if original.options.get("engine"):
            found = found.but(engine=found["engine"] or call.engines[0])
        assert meaning(found) == meaning(original)
        if not (original.options.get("ragged") or found.options.get("graph")):
            assert memory_of(found) == memory_of(original), case_id


def test_gpt2_whose_queries_alone_are_a_view_of_a_wider_buffer():
    head = "attention/plain/{}/bfloat16/8x8x512x64/keys=512/causal/dropout=0.1/{}q:786432x64x1536x1"
    assert [(call.id, call.count, call.engines) for call in calls_in(log("gpt2"))] == [
        (head.format("forward", "out=bshd/strides="), 8, ["2,kernel_cfg=7"]),
        (head.format("backward", "y=bshd/strides=dq:262144x64x512x1,"), 8, ["6,kernel_cfg=26"]),
    ]


@pytest.mark.parametrize(
    "ending",
    [
        "float16/4x16x8x8/running/in=nhwc/out=nhwc/engine=legacy_spatial_persistent",
        "float32/4x16x8x8/inference/engine=legacy_spatial",
        "forward/float16/2x8x6x6/filters=4/window=3x3/strides=x:288x36x6x1+1",
        "window=3x3/padding=1x1/bias/residual=0/activation=relu",
        "float16/2x4x64x64/keys=128/key_heads=2/single_node/scale=0.3",
        "backward/float16/2x4x64x64/keys=128/bias=2x1/strides=bias:128x128x0x1",
    ],
)
def test_a_frameworks_calls_keep_their_particulars(ending):
    assert sum(call.id.endswith(ending) for call in calls_in(log("pytorch"))) == 1


def test_what_has_no_case_is_named():
    names = {call.id.split("/")[1] for call in calls_in(log("pytorch")) if call.reason}
    assert {"cudnnRNNForward", "cudnnSpatialTfSamplerBackward"} < names
    assert all(re.match("cudnn(RNN|Spatial|Scale)", name) for name in names)


def test_xlas_search_is_told_from_its_steps():
    calls = calls_in(log("jax"))
    assert [(call.count, len(call.engines), call.reason) for call in calls] == [(2, 1, "")] * 11
    every = log("jax").count(b"function cudnnBackendExecute()") // 2  # each has a status record
    assert sum(call.count + call.trials.total() for call in calls) == every


def changed(pattern, old, new):
    part = next(part for key, part in marked("9.19").items() if re.search(pattern, key))
    assert old in part
    (call,) = calls_in(part.replace(old, new))
    return call


@pytest.mark.parametrize(
    ("pattern", "old", "new", "reason"),
    [
        ("convolution.*=0,def", b"CROSS_CORRELATION", b"CONVOLUTION", "flips"),
        (
            "convolution.*float16.*=[0-9]+,",
            b"val=CUDNN_DATA_FLOAT (0)",
            b"val=CUDNN_DATA_HALF (2)",
            "adds",
        ),
        ("convolution.*relu.*nhwc", b"RELU_FWD", b"TANH_FWD", "fused with more"),
        ("convolution.*=0,def", b"CUDNN_DATA_FLOAT (0)", b"CUDNN_DATA_FP8_E4M3 (12)", "fp8"),
        ("norm.*forward.*persistent", b"OPS_BN (0)", b"OPS_BN_ACTIVATION (1)", "fused"),
        ("attention.*forward.*128x64/keys=128", b"POINTWISE_DIV", b"POINTWISE_MUL", "parts"),
        ("attention.*forward.*causal", b'"-inf"', b"-10.0", "finite"),
        ("attention.*forward.*causal", b'"axis":2', b'"axis":3', "no band"),
        ("attention.*forward.*single_node", b'"Q":', b'"pageTableK":"9","Q":', "parts"),
        ("attention.*forward.*128x64/keys=128", b"[1,2,128,", b"[1,2,2000000,", "limit"),
    ],
)
def test_a_call_that_differs_from_every_case_gets_none(pattern, old, new, reason):
    assert reason in changed(pattern, old, new).reason


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_tanh_form_of_gelu_is_told_from_the_exact_one(direction):
    call = changed(f"gelu/{direction}", b"POINTWISE_GELU_", b"POINTWISE_GELU_APPROX_TANH_")
    assert call.id.startswith(f"activation/gelu_tanh/{direction}/float32/")


def test_a_missing_scale_is_said_to_be_assumed():
    call = changed("attention.*forward.*128x64/keys=128", b',"value":0.125', b"")
    assert call.assumed == ("the scale is 1/sqrt(size)",) and "scale" not in call.id


@pytest.mark.parametrize(("alignment", "offset"), [(b"4", 2), (b"8", 4)])
def test_the_declared_alignment_is_kept(alignment, offset):
    old = b"alignmentInBytes: type=int64_t; val=16"
    call = changed("convolution.*float16.*padding_after", old, old[:-2] + alignment)
    assert {tensor[3] for tensor in memory_of(ids.parse(call.id)).values()} == {2 * offset}

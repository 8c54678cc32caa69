"""The command with no GPU, and the parts that need no compiler."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import reproducers
from command_line import cli, finish, start

from conformance.cases.numerics import FORMATS, Estimate, measure
from conformance.cli.reproduce import job_for
from conformance.errors import UsageError
from conformance.operations import DEFECTS
from conformance.reproduce import expected, search
from conformance.reproduce.literals import shortest
from cudnn_ctypes import raw

RELU = "activation/relu/forward/float32/8"


def test_it_writes_a_defects_program_with_no_gpu(tmp_path):
    assert "was not tried" in cli(tmp_path, 0, "reproduce", "Graph-Tanh", "-o", "my bug.cu")
    text = (tmp_path / "my bug.cu").read_text()
    assert text.startswith(f"// {DEFECTS['graph-tanh'].case}\n// Known as graph-tanh")
    assert "'my bug.cu'" in text
    assert "CUDNN_POINTWISE_TANH_FWD" in text
    assert "scramble" not in text  # a helper that it does not use


@pytest.mark.parametrize(
    ("words", "reason"),
    [(["-o", "no/bug.cu"], "cannot write"), (["-o", "bug.cu", "--library", "no"], "there is no")],
)
def test_wrong_usage_writes_nothing(tmp_path, words, reason):
    assert reason in finish(start(tmp_path, "reproduce", RELU, *words), 2)[1]
    assert not list(tmp_path.rglob("*.cu"))


@pytest.mark.parametrize(
    ("word", "target", "reason"),
    [
        ("elu", None, "neither"),
        ("example/relu", None, "not a case id"),
        (RELU, "numpy", "--target takes"),
        (f"{RELU}/in=reversed", None, "positive strides"),
        (f"{RELU}/in=stepped", "cudnn-graph", "packed layout"),
        ("activation/relu/forward/float32/2000000000", None, "over 5 GiB"),
        ("activation/relu/backward/float32/8/chained", None, "two calls"),
        ("softmax/log/forward/float32/2x3", "cudnn-graph", "no softmax"),
        ("norm/layer/forward/float32/2x8", "cudnn-graph", "the target cudnn has"),
    ],
)
def test_what_has_no_reproducer(word, target, reason):
    with pytest.raises(UsageError, match=reason):
        job_for(word, target, Path("bug.cu"))


def test_a_defects_minimal_case_has_the_defects_target():
    case = DEFECTS["graph-tanh"].case
    assert job_for(case, None, Path())[1:3] == ("cudnn-graph", DEFECTS["graph-tanh"])
    assert job_for(case, "cudnn", Path())[1:3] == ("cudnn", None)


def test_each_defect_has_a_short_program():
    for name in DEFECTS:
        if (job := job_for(name, None, Path("bug.cu"))).case.cost < 10**6:
            assert search.without_gpu(job, "").text.count("\n") < 700, name


@pytest.mark.parametrize("name", ["float16", "bfloat16", "int8"])
@pytest.mark.parametrize(("error", "ulps"), [(None, 0), (None, 2.5), (1e-3, 0), (300.0, 1)])
def test_an_interval_holds_just_what_the_judge_accepts(name, error, ulps):
    format = FORMATS[name]
    every = np.arange(2 ** (8 * format.dtype.itemsize)).astype(format.bits).view(format.dtype)
    values = [0, 1e-7, -1, 3.3, format.largest, -1.001 * format.largest]
    values = np.array(values + [np.inf] * (not format.is_integer))

    def estimate(value):
        return Estimate(value, error and np.full_like(value, error), ulps)

    with np.errstate(all="ignore"):
        for value, low, high in zip(
            values, *expected.allowed(estimate(values), format), strict=True
        ):
            off, bound = measure(every, estimate(np.full(len(every), value)), format)
            is_accepted, is_within = (
                (off <= bound) & ~np.isinf(off),
                (low <= every) & (every <= high),
            )
            assert is_accepted[is_within].all()
            assert is_within[is_accepted & np.isfinite(every)].all()


def test_a_value_has_the_fewest_digits_that_keep_it():
    half = np.dtype(np.float16)
    values = np.array([0.1, -0.0, 65504, 6e-8, -np.inf], half).tolist()
    assert [shortest(value, half) for value in values] == [
        "0.1",
        "-0.0",
        "65504",
        "6e-08",
        "-INFINITY",
    ]


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("word", [*DEFECTS, *reproducers.HEALTHY])
def test_on_a_gpu_each_defect_shows_and_a_healthy_case_passes(word, tmp_path):
    release = raw.cudnnGetVersion()
    version = f"{release // 10000}.{release // 100 % 100}.{release % 100}"
    if word in DEFECTS and version not in DEFECTS[word].seen_on:
        pytest.skip(f"it was not seen on cuDNN {version}")
    target = ["--target", reproducers.HEALTHY[word]] if word not in DEFECTS else []
    reproducers.write_on_gpu(word, *target, "-o", tmp_path / "bug.cu")
    done = reproducers.with_nvcc(tmp_path / "bug.cu")
    assert done.returncode == (word in DEFECTS), done.stdout + done.stderr

"""GPUs and installations that lack something get `unsupported` with the reason, and no failure."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import planned_gpus
import pytest

import cudnn_ctypes as cudnn
from conformance import targets
from conformance.cases import catalog
from cudnn_ctypes._execution import compiler, repairs
from cudnn_ctypes._graph import engines
from cudnn_ctypes._install import loader

STEP = 23  # every 23rd kind of case, on each of the four targets
FLOAT16 = np.dtype("float16")
# What the targets decline on any GPU.
USUAL = ("cuDNN takes only", "cuDNN's activation gradient", "the graph API has no float64")
USUAL += (
    "the graph API has no int8",
    "the graph API has one kind",
    "the graph API's pooling gr",
    "a target's convolution adds no residual",
)
COMPILE = compiler.compiled


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """Gives the dtypes that met each outcome that is not usual."""
    if not shutil.which("cc") or cudnn.raw.cudnnGetCudartVersion() >= 13000:
        pytest.skip("needs a C compiler, and a CUDA 12 build of cuDNN")
    planned_gpus.write_stub_driver(folder := tmp_path_factory.mktemp("stub"))
    variables = os.environ | {"LD_LIBRARY_PATH": str(folder)}

    def run(sm, trouble="", step=STEP):
        words = [sys.executable, planned_gpus.__file__, str(sm), str(step), trouble]
        found = json.loads(subprocess.check_output(words, env=variables))
        assert sum(found.pop("planned").values()) > 10_000 // step
        return {
            reason: set(dtypes) for reason, dtypes in found.items() if not reason.startswith(USUAL)
        }

    return run


@pytest.mark.parametrize("sm", [80, 86, 89, 90, 100, 120])
def test_from_ampere_on_everything_is_planned(planned, sm):
    assert planned(sm) == {}


@pytest.mark.parametrize("sm", [70, 75])
def test_volta_and_turing_lack_only_bfloat16(planned, sm):
    reason = f"bfloat16 needs compute capability 8.0, and this GPU has {sm / 10}"
    assert planned(sm) == {reason: {"bfloat16"}}


@pytest.mark.parametrize(
    ("sm", "trouble", "reason"),
    [
        (60, "", "the graph API's engines need compute capability 7.0, not 6.0"),
        (
            90,
            "no NVRTC",
            "the graph API compiles its kernels with NVRTC. libnvrtc.so.12 is missing",
        ),
        (120, "old NVRTC", "the NVRTC that cuDNN uses cannot compile for compute capability 12.0"),
    ],
)
def test_no_graph_engines(planned, sm, trouble, reason):
    assert list(planned(sm, trouble, 101)) == [reason]


def test_a_missing_engine_with_no_such_reason_is_a_failure(stand_in, monkeypatch):
    def refuse(*_):
        raise cudnn.UnsupportedError("the graph API has no engine for these tensors")

    monkeypatch.setattr(engines, "Graph", refuse)
    assert catalog.run("activation/abs/forward/bfloat16/9", targets.load("cudnn")).status == "fail"


@pytest.mark.parametrize("capability", [(7, 0), (7, 5), (8, 6), (12, 0)])
@pytest.mark.parametrize(
    "source",
    [
        repairs.source("cudnn_ctypes._operations.softmax", "log_rows", FLOAT16),
        compiler.Source((("cudnn_ctypes._operations.convolution", "trial.cu"),), "verify", FLOAT16),
        compiler.Source((("conformance.targets", "screen.cu"),), "screen", FLOAT16),
    ],
)
def test_our_own_kernels_compile(source, capability):
    if 10 * capability[0] + capability[1] not in loader.nvrtc_architectures():
        pytest.skip("this NVRTC does not know that GPU")
    assert compiler.compiled(source, capability).startswith(b"\x7fELF")


def test_for_a_gpu_that_nvrtc_does_not_know_the_driver_gets_ptx(monkeypatch):
    monkeypatch.setattr(loader, "nvrtc_architectures", lambda: (75, 90))
    source = repairs.source("cudnn_ctypes._operations.pooling", "maximum_forward", FLOAT16)
    assert b".target sm_90" in compiler.compiled(source, (12, 0))


def test_with_no_nvrtc_a_call_that_needs_a_repair_is_refused(stand_in, monkeypatch):
    def missing():
        raise cudnn.LibraryError("Run pip install nvidia-cuda-nvrtc-cu12")

    monkeypatch.setattr(compiler, "compiled", COMPILE)
    monkeypatch.setattr(loader, "nvrtc", missing)
    x = cudnn.to_device(np.ones(4, "f"))
    with pytest.raises(cudnn.MachineLimitError, match=r'engine="legacy".*pip install'):
        cudnn.softmax(x)
    assert cudnn.softmax(x, engine="legacy").numpy()[0] == 0.25
    result = catalog.run("softmax/log/forward/float32/2x3", targets.load("cudnn-arrays"))
    assert (result.status, "NVRTC" in result.message) == ("unsupported", True)

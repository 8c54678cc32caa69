"""The suite's attention is the one that PyTorch submits, and other kernels meet its bounds."""

import json
import re
import subprocess
import sys

import attention_logs
import pytest

from conformance import targets
from conformance.cases import catalog

pytestmark = pytest.mark.gpu

AS_IN_PYTORCH = [
    "attention/plain/forward/bfloat16/2x4x197x64/in=packed/out=bshd/single_node",
    "attention/plain/forward/float16/2x4x100x64/keys=128/causal",
    "attention/plain/forward/float16/2x4x100x128/keys=128/bias=2x4",
    "attention/plain/forward/bfloat16/2x4x128x64/causal/dropout=0.25",
    "attention/plain/backward/bfloat16/2x4x100x64/keys=64",
    "attention/plain/backward/float16/2x4x64x64/key_heads=2/causal/in=bshd/out=bshd",
    "attention/plain/backward/float16/2x4x64x64/bias=2x4/dropout=0.25",
]


def test_the_graph_and_the_bits_are_pytorchs(torch):
    words = [sys.executable, attention_logs.__file__, *AS_IN_PYTORCH]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for case_id, sides in json.loads(done.stdout).items():
        ours, theirs = sides["cudnn"], sides["torch-cuda"]
        assert (ours["nodes"], ours["engine"]) == (theirs["nodes"], theirs["engine"]), case_id
        assert "dropout" in case_id or ours["bits"] == theirs["bits"], case_id  # its seed differs


def results_on(kernel):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    target = targets.load("torch-cuda")
    # PyTorch's flash kernel dies on such strides too.
    aligned = [key for key in catalog.select(["attention/*"]) if "gapped" not in key]
    with sdpa_kernel([getattr(SDPBackend, kernel), SDPBackend.MATH]):
        results = [catalog.run(case_id, target) for case_id in aligned]
    assert sum(result.status == "pass" for result in results) > 300
    return results


def test_pytorchs_flash_kernel_meets_the_bounds(torch):
    assert [result.id for result in results_on("FLASH_ATTENTION") if result.status == "fail"] == []


def test_pytorchs_efficient_kernel_has_only_the_faults_that_the_manual_names(torch):
    for result in results_on("EFFICIENT_ATTENTION"):
        if result.status == "fail" and "dropout" not in result.id:
            outputs = set(re.findall(r"outputs in (\w+)", result.message))
            assert result.kinds == ("wrong",), result.id
            assert outputs <= {"dq", "dk"} or (outputs == {"stats"} and "lowest" in result.id)

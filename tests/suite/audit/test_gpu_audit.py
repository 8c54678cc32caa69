"""Whole audits of PyTorch programs on a real GPU."""

import sys

import pytest
from command_line import ROOT, cli, finish, results, start

pytestmark = pytest.mark.gpu

WITH_GPU = {"CUDA_VISIBLE_DEVICES": "0"}
DILATED = sys.executable, ROOT / "examples" / "dilated.py"
ATTENTION = """
import torch
q = torch.randn(1, 2, 192, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
torch.nn.functional.scaled_dot_product_attention(q, q, q).sum().backward()
"""


def test_the_audit_agrees_with_the_program_and_its_rules_mend_both(torch, tmp_path):
    process = start(
        tmp_path, "audit", "--jobs", 3, "--errata", "e.json", "--", *DILATED, **WITH_GPU
    )
    out = process.communicate()[0]
    assert process.returncode == (not out.startswith("0 of")) and "2 of 2 calls checked" in out
    rules = {"CUDNN_ERRATA_JSON_FILE": "e.json"}
    out = cli(tmp_path, 0, "audit", "--jobs", 3, "--", *DILATED, **WITH_GPU, **rules)
    assert out.startswith("0 of") and "RIGHT: 2 of 2 calls checked" in out


def test_the_switch_that_is_advised_keeps_attention_off_cudnn(torch, tmp_path):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("PyTorch picks cuDNN's attention by default on Hopper")
    program = "--", sys.executable, "-c", ATTENTION
    cli(tmp_path, 0, "audit", "--jobs", 3, "--json", "r.json", *program, **WITH_GPU)
    assert all(call["microseconds"][0] > 0 for call in results(tmp_path / "r.json")["cases"])
    switched = WITH_GPU | {"TORCH_CUDNN_SDPA_DEPRIORITIZED": "1"}
    assert "no call" in finish(start(tmp_path, "audit", "--list", *program, **switched), 3)[1]

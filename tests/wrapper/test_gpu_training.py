"""The network of examples/train_cnn.py, on a real GPU."""

import importlib
import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
ROOT = Path(__file__).parents[2]


def test_the_example_network_learns(cupy):
    example = runpy.run_path(ROOT / "examples" / "train_cnn.py")
    assert example["train"](1) < 0.6 < 0.9 < example["train"]()


def test_the_examples_step_is_torchs(cupy, torch, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("training")
    example = benchmark.EXAMPLE
    batch, layers = example["batch"](), example["network"]()
    theirs = benchmark.torch_step(layers, *batch)
    _, calls = example["bound_step"](layers, *batch)
    example["step"](layers, *batch)
    for call in calls:
        call()
    *_, expected = (theirs() for _ in range(3))
    ours = [torch.from_dlpack(array) for layer in layers for array in (layer.w, layer.bias)]
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)

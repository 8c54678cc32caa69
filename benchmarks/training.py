"""A training step of examples/train_cnn.py, beside the same step in eager PyTorch.

Needs a GPU, PyTorch and CuPy.
"""

import runpy
from pathlib import Path

import torch
from timing import header, heading, host_microseconds, row
from torch.nn import functional

EXAMPLE = runpy.run_path(Path(__file__).parents[1] / "examples" / "train_cnn.py")


def torch_step(layers, x, targets):
    """With no modules and no optimizer object, each of which would only add time."""
    x, labels = torch.from_dlpack(x), torch.from_dlpack(targets).argmax(1).flatten()
    pairs = [[torch.from_dlpack(a).clone().requires_grad_() for a in (n.w, n.bias)] for n in layers]
    parameters = [tensor for pair in pairs for tensor in pair]

    def step():
        y = x
        for w, bias in pairs[:-1]:
            y = torch.max_pool2d(torch.conv2d(y, w, bias, padding=1).relu(), 2)
        loss = functional.cross_entropy(torch.conv2d(y, *pairs[-1]).flatten(1), labels)
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-EXAMPLE["RATE"])
        return parameters

    return step


def compared():
    torch.backends.cudnn.benchmark = True
    (x, targets), layers = EXAMPLE["batch"](), EXAMPLE["network"]()
    _, calls = EXAMPLE["bound_step"](EXAMPLE["network"](), x, targets)
    steps = {
        "eager PyTorch": torch_step(layers, x, targets),
        "one-shot calls": lambda: EXAMPLE["step"](layers, x, targets),
        "bound calls": lambda: [call() for call in calls],
    }
    heading("A training step of the example CNN, until the GPU has finished, in us")
    header("step", "time", "PyTorch's time over it")
    times = host_microseconds(steps, count=50, waits=True)
    for name, time in times.items():
        row(name, f"{time:.0f}", f"{times['eager PyTorch'] / time:.2f}")


if __name__ == "__main__":
    compared()

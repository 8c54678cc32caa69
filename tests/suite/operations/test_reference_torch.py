"""The references against PyTorch on the CPU, in float64, on the default run's own cases."""

from dataclasses import replace

import numpy as np
import pytest

from conformance.operations import OPERATIONS
from conformance.operations.convolution import geometry

torch = pytest.importorskip("torch")
F = torch.nn.functional

ACTIVATIONS = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": F.relu,
    "clipped_relu": lambda x, top: F.relu(x).clamp(max=top),
    "elu": F.elu,
    "swish": lambda x, b: F.silu(b * x) / b,
    "identity": torch.clone,
    "abs": torch.abs,
    "softplus": F.softplus,
    "leaky_relu": F.leaky_relu,
    "power": lambda x, a, b, g: (a + b * x) ** g,
    "scaled_tanh": lambda x, a, b: b * torch.tanh(a * x),
    "exp": torch.exp,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}


def activation(case, x):
    return ACTIVATIONS[case.mode](x, *case["coef"])


def softmax(case, x):
    function = F.log_softmax if case.mode == "log" else F.softmax
    if case["axis"] == "instance":
        return function(x.flatten(1), 1).reshape(x.shape)
    return function(x, case["axis"])


def pool(case, x):
    geometry = case["window"], case["stride"], case["padding"]
    if case.mode.startswith("max"):
        return getattr(F, f"max_pool{x.ndim - 2}d")(x, *geometry, ceil_mode=case["ceil"])
    return getattr(F, f"avg_pool{x.ndim - 2}d")(x, *geometry, case["ceil"], "include" in case.mode)


def is_comparable(case):
    if case.operation.name != "pool":
        return case["data"] == "typical"
    fits = all(2 * pad <= n for pad, n in zip(case["padding"], case["window"], strict=True))
    return fits and case["data"] in ("typical", "ties", "negative")  # PyTorch pads half a window


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "backward"])
@pytest.mark.parametrize(
    ("function", "mode"),
    [(f, mode) for f in (activation, pool, softmax) for mode in OPERATIONS[f.__name__].modes],
)
def test_the_reference_agrees_with_pytorch(function, mode, backward, cases):
    chosen = [case for case in cases[function.__name__, mode, backward] if is_comparable(case)]
    assert len(chosen) >= 10
    if function is pool:
        assert len({(len(case.shape), case["ceil"]) for case in chosen}) == 6
    for case in chosen:
        x = torch.tensor(case.draw("x", case.shape, case["data"]), requires_grad=True)
        expected = function(case, x)
        with np.errstate(all="ignore"):
            inputs = case.operation.inputs(case)
            if backward:
                (expected,) = torch.autograd.grad(expected, x, torch.tensor(inputs["dy"]))
            value = np.full(case.operation.shapes(case)["out"], np.inf)
            for box in case.operation.boxes(case):
                value[box] = case.operation.estimate(case, inputs, box).value
        np.testing.assert_allclose(value, expected.detach(), 1e-11, 1e-13, err_msg=case.id)


def convolution(case, x, w, bias=None, z=None):
    stride, before, after, dilation, groups = geometry.settings(case)
    padded = F.pad(x, [end for pair in zip(before[::-1], after[::-1], strict=True) for end in pair])
    y = getattr(F, f"conv{x.ndim - 2}d")(padded, w, bias, stride, 0, dilation, groups)
    y = y if z is None else y + case.as_received(case["residual"]) * z
    return F.relu(y) if case["activation"] else y


@pytest.mark.parametrize("direction", geometry.DIRECTIONS)
def test_the_convolution_reference_agrees_with_pytorch(direction):
    operation, parts = OPERATIONS["convolution"], geometry.PARTS[direction]
    cases = [c for c in operation.cases() if c.direction == direction and c.cost < 2**18]
    problems = {
        (c.shape, c["filters"], geometry.settings(c), c["bias"], c["residual"]): c for c in cases
    }
    assert len(problems) > 80
    for case in (replace(c, dtype="float32").but(data="typical") for c in problems.values()):
        inputs, written = operation.inputs(case), parts["out"]
        given = {parts.get(name, name): torch.tensor(a).double() for name, a in inputs.items()}
        if case.is_gradient:
            given[written] = torch.zeros(case.tensors["out"].shape).double().requires_grad_()
            dy = given.pop("y")
            (expected,) = torch.autograd.grad(convolution(case, **given), given[written], dy)
        else:
            expected = convolution(case, **given)
        value = np.full(expected.shape, np.inf)
        for box in operation.boxes(case):
            value[box] = operation.estimate(case, inputs, box).value
        np.testing.assert_allclose(value, expected, 1e-11, 1e-9, err_msg=case.id)


@pytest.fixture(scope="module")
def cases():
    found = {}
    for name, operation in OPERATIONS.items():
        for case in operation.cases():
            if case.dtype == "float64" and case.cost < 5000 and case["in"] == "nchw":
                found.setdefault((name, case.mode, case.is_gradient), []).append(case)
    return found

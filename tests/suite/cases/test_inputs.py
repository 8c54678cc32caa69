"""Inputs depend on the id alone, and each pattern holds what its name promises."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from conformance.cases import data, ids
from conformance.cases.blended import forward_of
from conformance.cases.numerics import FLOATS, FORMATS
from conformance.judging import checks
from conformance.operations import OPERATIONS

# Results files are compared by digest between releases, so these must never change.
FROZEN = {
    "activation": "a0fc15715c726436",
    "pool": "2c11737389aceb00",
    "softmax": "cb88b31461f3bf98",
    "other": "6e95bb4443c70b53",
    "whole rows": "13243e6dc719f606",
    "convolution": "ccada9e4c6f1c53b",
    "norm": "a2c16b0b0d06df53",
    "attention": "d1ecfae0c4ae63b4",
}


def spread(name):
    """Every mode, direction, dtype and pattern of an operation. The list itself is frozen too."""
    modes, rest = {
        "activation": (
            "sigmoid tanh relu clipped_relu elu swish identity abs softplus leaky_relu power "
            "scaled_tanh exp gelu",
            "2x3x23",
        ),
        "pool": (
            "max average_include_padding average_exclude_padding",
            "2x3x7x19/window=2x9/stride=1x2/padding=1",
        ),
        "softmax": ("accurate log fast", "9x5x3/axis=instance/beta=1"),
    }[name]
    patterns = (
        "typical positive negative ties small subnormal tails wide huge shifted special nan "
        "masked minus_inf lowest"
    )
    return [
        f"{name}/{mode}/{direction}/{dtype}/{rest}/data={pattern}"
        for mode in modes.split()
        for direction in ("forward", "backward")
        for dtype in FLOATS
        for pattern in patterns.split()
    ]


def digests():
    groups = {name: spread(name) for name in ("activation", "pool", "softmax")}
    groups["other"] = [
        "activation/relu/forward/int8/300/beta=2",
        "activation/relu/forward/float16/1100000",
        "activation/power/backward/float64/300/coef=4.5,1,-0.75",
        "activation/swish/backward/float32/3x50/coef=1.702/in=broadcast",
        "pool/max/backward/float32/9x9x40/window=2/data=special",
    ]
    groups["whole rows"] = [
        f"{call.format(dtype)}/data={pattern}"
        for call in (
            "activation/swish/backward/{}/2x3x99",
            "pool/max/backward/{}/2x3x9x11/window=3/stride=2/dy=huge",
            "softmax/log/backward/{}/2x9x7/chained",
        )
        for dtype in FLOATS
        for pattern in ("all_lowest", "filled", "padded")
    ]
    groups["convolution"] = [
        f"convolution/plain/{direction}/{dtype}/3x130x5x6/filters=140/window=3/beta=1/{rest}"
        for direction in ("forward", "backward_data", "backward_filter")
        for dtype in ("bfloat16", "float32")
        for rest in ("in=nhwc", "data=signs", "data=typical")
    ]
    groups["norm"] = [
        f"norm/{call.format(dtype)}/data={pattern}"
        for call in (
            *("batch/forward/{}/3x9x5/running", "batch/forward/{}/3x9x5/inference"),
            *("instance/backward/{}/3x4x7", "layer/backward/{}/9x33", "rms/backward/{}/9x33"),
        )
        for dtype in FLOATS
        for pattern in ("typical", "large_mean", "constant", "small", "spike", "nan", "mixed")
    ]
    groups["attention"] = [
        f"attention/plain/{direction}/{dtype}/3x4x33x16/keys=70/key_heads=2/{rest}"
        for direction in ("forward", "backward")
        for dtype in ("float16", "bfloat16")
        for rest in (
            *(f"causal/data={name}" for name in ("typical", "flat", "peaked", "winner", "edges")),
            *(f"data={name}" for name in ("rising", "very_negative", "very_positive")),
            *(f"bias=1x4/data={name}" for name in ("masked_rows", "lowest_blocks")),
            "lengths=0x9x33/ragged/in=packed/out=bshd",
        )
    ]
    found = {}
    for name, group in groups.items():
        hasher = hashlib.blake2b(digest_size=8)
        for case_id in group:
            for array in checks.prepared(ids.parse(case_id)).arrays.values():
                hasher.update(array.tobytes())
        found[name] = hasher.hexdigest()
    return found


def test_the_inputs_have_not_changed():
    assert digests() == FROZEN


def test_the_inputs_do_not_depend_on_the_vector_instructions():
    features = np.show_config("dicts")["SIMD Extensions"].get("found")
    if not features:
        pytest.skip("NumPy uses only its baseline instructions here")
    changes = {"NPY_DISABLE_CPU_FEATURES": " ".join(features), "PYTHONHASHSEED": "7"}
    code = "import test_inputs; print(test_inputs.digests())"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, env=os.environ | changes, text=True
    )
    assert printed.strip() == str(FROZEN)


def test_each_id_and_each_tensor_has_values_of_its_own():
    start = "activation/identity/backward/float32/64/beta="
    arenas = [checks.prepared(ids.parse(start + beta)).arrays for beta in "12"]
    assert len({arena[name].tobytes() for arena in arenas for name in ("x", "dy", "out")}) == 6


def drawn(pattern, dtype, size=4000):
    with np.errstate(all="ignore"):
        return data.draw("seed", pattern, (size,), FORMATS[dtype]).astype(float)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_patterns_hold_what_they_promise(dtype):
    format, special = FORMATS[dtype], drawn("special", dtype)
    for size in 0, format.tiny, format.largest, np.inf:
        assert set(np.signbit(special[abs(special) == size])) == {False, True}
    assert np.isnan(special).any() and np.isnan(drawn("nan", dtype)).any()
    assert drawn("negative", dtype).max() < 0 < drawn("positive", dtype).min()
    assert {0, 6} <= set(drawn("ties", dtype))  # the kinks of ReLU and of clipped ReLU
    subnormal = abs(drawn("subnormal", dtype))
    assert np.mean((subnormal > 0) & (subnormal < 2.0**format.least_exponent)) > 0.5
    assert drawn("tails", dtype).min() < np.log(format.tiny) - 1  # past where exp reaches 0
    for pattern in data.PATTERNS.keys() - {"special", "nan", "masked", "minus_inf"}:
        assert np.isfinite(drawn(pattern, dtype)).all(), pattern


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_rows_and_windows_are_filled(dtype):
    def x(text):
        return checks.prepared(ids.parse(text.format(dtype))).arrays["x"].astype(float)

    rows = x("softmax/accurate/forward/{}/2x77x7/data=filled")
    planes = x("pool/max/forward/{}/1x1x30x30/window=3/stride=2/padding=1/data=filled")
    windows = sliding_window_view(planes[0, 0], (3, 3))[1::2, 1::2]
    for value in -FORMATS[dtype].largest, -np.inf, np.inf, 0:
        assert (rows == value).all(axis=1).any()
        assert (windows == value).all(axis=(2, 3)).any()
    first = x("softmax/accurate/forward/{}/7x80/data=padded")[0]
    assert (first[:60] == -np.inf).all() and np.isfinite(first[60:]).all()


def test_long_inputs_repeat_with_a_prime_period():
    assert all(data.PERIOD % n for n in range(2, 1100))
    values = drawn("typical", "float32", data.PERIOD + 50)
    assert np.array_equal(values[:50], values[-50:])


@pytest.mark.parametrize("name", ["activation", "pool", "softmax"])
def test_the_y_given_to_a_gradient_is_a_right_forward_result(name):
    operation = OPERATIONS[name]
    cases = [
        c for c in operation.cases() if c.is_gradient and c.cost < 5000 and c.dtype != "float64"
    ]
    for case in cases[::13]:
        forward = forward_of(case)
        with np.errstate(all="ignore"):
            inputs = operation.inputs(case)
            x, box = case.draw("x", case.shape, case["data"]), next(operation.boxes(forward))
            exact = operation.estimate(forward.but(nan="propagate"), {"x": x}, box).value
            y, spacing = inputs["y"][box].astype(float), case.format.ulp(exact)
            expected = case.format.rounded(exact).astype(float)
            assert ((y == expected) | (abs(y - expected) <= spacing) | np.isnan(exact)).all()
        assert np.array_equal(np.isnan(y), np.isnan(exact)), case.id

"""The reference examples have the published inputs, values and tolerances."""

import numpy as np
import pytest
from planted_faults import target_with

from conformance import targets
from conformance.cases import catalog
from conformance.operations import OPERATIONS

EXAMPLES = catalog.select(["example/*"])
NAMED = [part for item in OPERATIONS.values() if (part := item.part("named"))]
LISTED = {name: example for part in NAMED for name, example in part.EXAMPLES.items()}
SOUND = targets.load("numpy")
LOGITS = [22.496, 36.9006, 30.9904, 28.4213, 26.4541, 31.7887]
ULP = 2.0**-23


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes_when_right_and_fails_when_slightly_wrong(name):
    assert name in catalog.listed()
    assert catalog.run(name, SOUND).status == "pass"
    off = target_with(lambda call: call.result() * (1 + 256 * ULP))
    assert catalog.run(name, off).status == "fail"


@pytest.mark.parametrize(
    ("name", "x", "absolute", "relative"),
    [
        ("sigmoid", range(-5, 5), 1e-6, 0),
        ("sigmoid-saturation", [-100, 0, 100], 1e-5, 0),
        ("softmax-sum", range(10), 4 * np.spacing(np.float32(45)), 0),
        ("softmax-exponentials", LOGITS, 0, 8.5 * ULP),
        ("max-pooling", range(50), 0, 0),
        ("average-pooling", range(50), 0, 1e-6),
    ],
)
def test_the_inputs_and_tolerances_are_the_published_ones(name, x, absolute, relative):
    example = LISTED[name]
    assert list(example.x) == list(x)
    listed = np.array(example.listed, float)
    tolerance = absolute + relative * abs(listed)
    assert not example.compare({"out": listed + 0.99 * tolerance})
    for index in range(listed.size):
        for miss in -1.01 * tolerance[index] - 1e-12, np.nan:
            output = listed.copy()
            output[index] += miss
            assert [finding.kind for finding in example.compare({"out": output})] == ["example"]


def test_the_listed_exponentials_are_correctly_rounded():
    exact = np.exp(np.array(LOGITS, np.float32).astype(float))
    assert np.array_equal(np.float32(LISTED["softmax-exponentials"].listed), np.float32(exact))


def test_the_tanh_sweep_adds_a_tenth_in_float32():
    expected = [np.float32(-100)]
    while (following := expected[-1] + np.float32(0.1)) < 100:
        expected.append(following)
    sweep = LISTED["tanh-sweep"]
    assert np.array_equal(sweep.x, expected)
    assert (len(expected), f"{expected[-1]:.4f}", sweep.absolute) == (2001, "99.9981", 1e-6)


def test_lanes_that_differ_by_one_bit_are_caught():
    def other_path_for_vectors(call):
        call.run().view(np.uint32)[..., 15:] ^= 1

    result = catalog.run("example/tanh-lanes", target_with(other_path_for_vectors))
    assert result.status == "fail"
    assert result.message.startswith("unrepeatable: ") and "16 lanes" in result.message


def test_miopen_has_ten_modes_in_both_directions_blended_and_offset():
    calls = []

    def record(call):
        calls.append((call.mode, hasattr(call, "dy")))
        assert call.alpha != 1 and call.beta != 0
        assert call.x.ctypes.data % 8 == call.out.ctypes.data % 8 == 4
        call.run()

    for name in catalog.select(["example/miopen-*"]):
        assert catalog.run(name, target_with(record)).status == "pass"
    assert len(set(calls)) == 20

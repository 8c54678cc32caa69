"""The references against mpmath, and the limits on their bounds."""

import mpmath as mp
import numpy as np
import pytest

from conformance.cases import data, portable
from conformance.cases.numerics import FLOATS, FORMATS, measure
from conformance.operations.activation import normal
from conformance.operations.activation import reference as activation
from conformance.operations.activation.cases import COEFFICIENTS
from conformance.operations.softmax import reference as softmax

MODES = [(mode, coef) for mode, choices in COEFFICIENTS.items() for coef in choices]
FORMULAS = {
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "tanh": mp.tanh,
    "relu": lambda x: max(x, 0),
    "clipped_relu": lambda x, top: min(max(x, 0), top),
    "elu": lambda x, a: x if x > 0 else a * mp.expm1(x),
    "swish": lambda x, b: x / (1 + mp.exp(-b * x)),
    "identity": lambda x: x,
    "abs": abs,
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "leaky_relu": lambda x, a: x if x > 0 else a * x,
    "power": lambda x, a, b, g: (a + b * x) ** g,
    "scaled_tanh": lambda x, a, b: b * mp.tanh(a * x),
    "exp": mp.exp,
    "gelu": lambda x: x * mp.ncdf(x),
    "gelu_tanh": lambda x: (
        x / 2 * one_plus_tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))
    ),
}
MARGIN = 2**-7  # the share of a bound that the reference's own error may take up


@pytest.fixture(autouse=True)
def _precise_and_quiet():
    with mp.workprec(200), np.errstate(all="ignore"):
        yield


def one_plus_tanh(x):
    with mp.extraprec(1200):  # enough to cancel, wherever float64 has a result
        return 1 + mp.tanh(x)


def exactly(value):
    numerator, denominator = value.as_integer_ratio()
    return mp.ldexp(numerator, 1 - denominator.bit_length())


def drawn(format, count, *patterns):
    parts = [data.draw("mpmath", pattern, (count,), format) for pattern in patterns]
    return np.concatenate(parts).astype(format.exact)


def bounds(estimate, format):
    bound = measure(format.rounded(estimate.value), estimate, format)[1]
    return np.broadcast_to(bound, estimate.value.shape)


def assert_agrees(estimate, truths, format):
    """The reference is far closer to the truth than a kernel has to be."""
    room = np.maximum(bounds(estimate, format), 0.5) * format.ulp(estimate.value) * MARGIN
    for value, allowed, truth in zip(estimate.value.flat, room.flat, truths, strict=True):
        if isinstance(truth, mp.mpc):
            assert np.isnan(value)
        elif abs(truth) > 2 * mp.mpf(format.largest):
            assert value * int(mp.sign(truth)) > format.largest
        else:
            assert abs(exactly(value) - truth) <= exactly(allowed), (value, truth)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("mode", "coef"), MODES)
def test_activation(mode, coef, dtype):
    format = FORMATS[dtype]
    x = drawn(format, 60, "typical", "small", "subnormal", "tails")
    x = np.concatenate([x, np.linspace(-39, -4, 60, dtype=dtype), [-708.5, -735.25, -744.0]])
    truths = [FORMULAS[mode](exactly(value), *coef) for value in x]
    assert_agrees(activation.forward(mode, x, coef, "propagate", format), truths, format)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("mode", "coef"), MODES)
def test_activation_gradient_against_a_difference_quotient(mode, coef, dtype):
    format = FORMATS[dtype]
    x = np.concatenate([drawn(format, 25, "typical", "small", "tails"), [-9, -20, -37.5]])
    dy, y = np.full_like(x, -1.75), format.rounded(activation.function(mode, x, coef))
    truths = [-1.75 * mp.diff(lambda t: FORMULAS[mode](t, *coef), exactly(value)) for value in x]
    estimate = activation.backward(mode, dy, x, y.astype(x.dtype), coef, format)
    assert_agrees(estimate, truths, format)


@pytest.mark.parametrize(
    ("mode", "coef", "low", "high"),
    [
        ("sigmoid", (), 0, 1),
        ("tanh", (), -1, 1),
        ("elu", (2,), -2, np.inf),
        ("swish", (1,), 0, np.inf),
        ("swish", (-0.5,), -np.inf, 0),
        ("softplus", (), 0, np.inf),
        ("gelu", (), 0, np.inf),
        ("gelu_tanh", (), 0, np.inf),
        ("clipped_relu", (6,), 0, 6),
    ],
)
def test_infinities_give_the_limits_and_nan_propagates(mode, coef, low, high):
    for math in np, portable:
        y = activation.function(mode, np.array([-np.inf, np.inf, np.nan]), coef, math)
        np.testing.assert_equal(y + 0.0, [low, high, np.nan])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("algorithm", ["accurate", "log", "fast"])
@pytest.mark.parametrize("pattern", ["typical", "tails", "shifted", "small"])
def test_softmax_and_its_gradient(algorithm, pattern, dtype):
    format = FORMATS[dtype]
    x, dy = drawn(format, 40, pattern), drawn(format, 40, "typical")[::-1]
    terms = [mp.exp(exactly(value)) for value in x]
    truths = [term / mp.fsum(terms) for term in terms]
    estimate = softmax.forward(algorithm, x, (0,), format)
    assert_agrees(estimate, map(mp.log, truths) if algorithm == "log" else truths, format)

    y = format.rounded(estimate.value).astype(x.dtype)
    p = mp.matrix([mp.exp(exactly(v)) if algorithm == "log" else exactly(v) for v in y])
    jacobian = mp.eye(40) - p * mp.ones(1, 40) if algorithm == "log" else mp.diag(p) - p * p.T
    truths = jacobian * mp.matrix([exactly(value) for value in dy])
    assert_agrees(softmax.backward(algorithm, dy, y, (0,), format), truths, format)


@pytest.mark.parametrize("dtype", [np.float64, np.longdouble])
def test_the_normal_tail_loses_no_more_than_its_argument_does(dtype):
    edges = [0, 2.0**-18, 0.75, np.nextafter(0.75, 0), 10.155, 10.156]  # where the method changes
    sizes = np.concatenate([np.linspace(0, 37, 150), np.geomspace(1e-9, 2, 60), edges]).astype(
        dtype
    )
    for group in sizes, sizes[sizes <= 2.0**-18]:
        for size, tail in zip(group, normal.tail(group), strict=True):
            error = abs(exactly(tail) / mp.ncdf(-exactly(size)) - 1)
            assert error <= exactly(np.finfo(dtype).eps * (6 + size * size / 2)), size


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("exp", np.linspace(-744, 709, 400)),
        ("expm1", np.concatenate([np.linspace(-40, 3, 300), np.geomspace(1e-300, 0.6, 100)])),
        ("tanh", np.concatenate([np.linspace(-20, 20, 300), np.geomspace(1e-300, 0.6, 100)])),
        ("log1p", np.concatenate([np.linspace(-0.5, 1, 300), np.geomspace(1e-300, 1, 100)])),
        ("log", np.concatenate([np.linspace(1, 3, 200), np.geomspace(1e-300, 1e300, 200)])),
    ],
)
def test_portable_functions_are_within_a_few_ulp(name, x):
    for value, y in zip(x, getattr(portable, name)(x), strict=True):
        assert abs(y - getattr(mp, name)(mp.mpf(value))) <= 4 * abs(np.spacing(y)), value


@pytest.mark.parametrize("exponent", [2.0, 3.0, -0.75, 0.0])
def test_portable_power(exponent):
    base = np.array([-np.inf, -2.5, -1, -0.0, 0, 0.3, 1, 77, np.inf, np.nan])
    np.testing.assert_allclose(portable.power(base, exponent), base**exponent, rtol=1e-14)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mode", ["sigmoid", "tanh", "elu", "swish", "relu", "clipped_relu"])
def test_forward_bounds_keep_their_limits_for_every_kind_of_input(mode, dtype):
    format = FORMATS[dtype]
    x = drawn(format, 500, *data.PATTERNS)
    estimate = activation.forward(mode, x, COEFFICIENTS[mode][0], "propagate", format)
    assert estimate.free is None
    limit = 0 if "relu" in mode else 1 if dtype in ("float16", "bfloat16") else 8
    assert bounds(estimate, format).max() <= limit


@pytest.mark.parametrize(
    ("mode", "coef", "x", "slope"),
    [
        ("relu", (), 0, 0),
        ("clipped_relu", (6,), 0, 0),
        ("clipped_relu", (6,), 6, 1),
        ("leaky_relu", (3,), 0, 3),
        ("elu", (3,), 0, 1),
        ("abs", (), 0, 0),
    ],
)
def test_the_gradient_at_a_kink(mode, coef, x, slope):
    x = np.array([x], float)
    estimate = activation.backward(mode, np.ones(1), x, x, coef, FORMATS["float32"])
    assert estimate.value == slope and not estimate.free

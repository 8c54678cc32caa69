"""Number formats, and errors and bounds in ULP."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformance.cases.numerics import FLOATS, FORMATS, Estimate, measure, roundings

INF, NAN = math.inf, math.nan
F32, INT8 = FORMATS["float32"], FORMATS["int8"]


@pytest.fixture(params=FLOATS)
def format(request):
    return FORMATS[request.param]


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def measured(format, actual, value, error=None, ulps=0.0):
    """The error and the bound of one element."""
    value, error = (None if v is None else np.array([v], format.exact) for v in (value, error))
    errors, bound = measure(np.array([actual], format.dtype), Estimate(value, error, ulps), format)
    return float(errors[0]), float(np.ravel(bound)[0])


def passes(*arguments, **keywords):
    error, bound = measured(*arguments, **keywords)
    return error <= bound


def from_bits(bits, format):
    return np.array(bits, format.bits).view(format.dtype).astype(format.exact)


def test_the_constants_match_the_bit_patterns(format):
    infinity = int(np.array(INF, format.dtype).view(format.bits))
    assert from_bits([1, infinity - 1], format).tolist() == [format.tiny, format.largest]
    assert np.isnan(from_bits(format.poison, format))
    assert not format.poison >> (format.precision - 2) & 1, "poison must be a signalling NaN"


def test_an_ulp_is_the_distance_to_the_next_value_in_every_binade(format):
    per_binade = 2 ** (format.precision - 1)
    binades = range(format.greatest_exponent - format.least_exponent + 2)
    bits = [n * per_binade + step for n in binades for step in (0, 1, per_binade - 1)][:-1]
    values, above = from_bits(bits, format), from_bits([b + 1 for b in bits], format)
    for inside in values, -values, values + (above - values) * 0.75:
        assert np.array_equal(format.ulp(inside), above - values)


def test_rounding_is_to_nearest_and_ties_go_to_even(format):
    infinity = int(np.array(INF, format.dtype).view(format.bits))
    bits = np.random.default_rng(0).integers(0, infinity - 1, 5000).astype(format.bits)
    bits[:2] = 0, 1
    low, high = from_bits(bits, format), from_bits(bits + 1, format)
    # So near a tie that a trip through a wider format would land on it.
    tie, nudge = (low + high) / 2, (high - low) * 2.0 ** (-10 if format.precision > 24 else -28)
    for value, expected in (tie - nudge, bits), (tie + nudge, bits + 1), (tie, bits + bits % 2):
        assert np.array_equal(format.rounded(value).view(format.bits), expected)
        assert np.array_equal(format.rounded(-value), -format.rounded(value))


def test_rounding_at_the_ends(format):
    top = np.array([format.largest], format.exact)
    values = np.concatenate([top + format.ulp(top) * 0.49, top + format.ulp(top) / 2, [-INF]])
    assert format.rounded(values).astype(float).tolist() == [format.largest, INF, -INF]
    assert len(set(format.rounded(np.array([NAN, -NAN])).view(format.bits))) == 1


def test_int8_rounds_to_even_and_saturates():
    values = np.array([0.5, 1.5, -2.5, 127.6, -1000])
    assert INT8.rounded(values).tolist() == [0, 2, -2, 127, -128]


@given(st.floats(width=32, allow_nan=False, allow_infinity=False), st.floats(-3e38, 3e38))
def test_the_error_agrees_with_rational_arithmetic(actual, value):
    exponent = max(math.frexp(value)[1] - 1, -126) if value else -126
    expected = abs(Fraction(actual) - Fraction(value)) / Fraction(2) ** (exponent - 23)
    with np.errstate(all="ignore"):
        assert measured(F32, actual, value, ulps=1) == (pytest.approx(float(expected)), 1.5)


@pytest.mark.parametrize("allowance", [{}, {"ulps": 7.5}, {"error": 0.25}, {"error": INF}])
def test_nan_and_infinities_match_only_themselves(format, allowance):
    values = NAN, INF, -INF, 1.0
    for i, actual in enumerate(values):
        for j, value in enumerate(values):
            error, bound = measured(format, actual, value, **allowance)
            assert not math.isnan(error) and math.isfinite(bound)
            assert (error <= bound) == (i == j), (actual, value)
    assert not passes(format, format.largest, INF, **allowance)


@pytest.mark.parametrize("allowance", [NAN, INF])
def test_an_allowance_that_is_not_finite_allows_nothing(format, allowance):
    assert measured(format, 2, 1.5, error=allowance)[1] == 0.5


def test_overflow_is_one_step_past_the_largest_value(format):
    top = format.exact(format.largest)
    step = format.ulp(np.array([top]))[0]
    assert measured(format, INF, top - 2 * step, ulps=1)[0] == 3
    assert measured(format, -INF, -top - step / 2, ulps=1)[0] == 0.5
    assert measured(format, INF, top * 4, ulps=1)[0] == 0
    assert measured(format, -INF, top * 4, ulps=1)[0] == INF
    assert not passes(format, format.largest, top * 4, ulps=7.5)
    assert not passes(format, INF, top)


def test_subnormals_count_in_full(format):
    assert measured(format, 0, 9 * format.tiny, ulps=7.5) == (9, 8)
    assert measured(format, -format.tiny, 0, ulps=0.25) == (1, 0.75)


def test_the_ulp_is_that_of_the_exact_result(format):
    below, above = 1 - format.unit, 1 + 2 * format.unit
    assert measured(format, below, 1, ulps=1)[0] == 0.5
    assert measured(format, above, below, ulps=1)[0] == 3


def test_exact_means_correctly_rounded(format):
    value = 1 + format.exact(format.unit) / 2
    assert measured(format, 1, value) == (0, 0)
    assert not passes(format, 1 - format.unit, value)
    assert not passes(format, 1 + 2 * format.unit, value)
    assert not passes(format, format.tiny, 0)
    assert passes(format, -0.0, 0.0)


def test_an_absolute_allowance_adds_the_last_rounding(format):
    ulp = 2 * format.unit
    assert measured(format, 1.5, 1.5, error=3 * ulp, ulps=1)[1] == 4.5
    assert measured(format, 2, 2 - ulp, error=3 * ulp)[1] == 4  # it may round in the next binade


def test_int8_is_judged_in_whole_steps():
    assert measured(INT8, -128, 127) == (255, 0)
    assert passes(INT8, 127, 300.0, error=0.01)
    assert [passes(INT8, n, 2.5, error=1e-6) for n in range(1, 5)] == [False, True, True, False]


def test_only_free_elements_are_excused():
    estimate = Estimate(np.ones(2), free=np.array([True, False]))
    assert measure(np.full(2, NAN, np.float32), estimate, F32)[0].tolist() == [0, INF]


def test_a_blend_reads_the_old_output_only_with_beta():
    estimate, old = Estimate(np.array([3.0, NAN])), np.array([NAN, 1], np.float32)
    np.testing.assert_equal(estimate.blended(F32, 2, 0, old).value, [6, NAN])
    np.testing.assert_equal(estimate.blended(F32, 0, 1, old).value, [NAN, NAN])


def test_a_blend_is_as_exact_as_its_terms_even_where_they_cancel():
    blend = Estimate(np.array([1.0]), ulps=2).blended(F32, 4, -1, np.array([4], np.float32))
    assert blend.value == 0
    assert blend.error / F32.unit == pytest.approx(4 * 2 * 2 + 3 * (4 + 4))


def test_a_blend_is_free_only_where_a_term_overflows_and_the_total_does_not():
    values = np.array([1, 2 * F32.largest, 8 * F32.largest, INF])
    blend = Estimate(values).blended(F32, 0.25, 0, np.zeros(4, np.float32))
    assert blend.free.tolist() == [False, True, False, False]


def test_no_sum_is_long_enough_to_excuse_anything():
    assert roundings(10, F32) == pytest.approx((1 + F32.unit) ** 10 - 1)
    assert roundings(2**32, F32) < 0.07


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_infinity_is_not_within_the_wide_bound_of_a_small_value(name):
    format, estimate = FORMATS[name], Estimate(np.array([1e-7]), np.array([1.0]))
    with np.errstate(all="ignore"):
        error, bound = measure(np.array([np.inf], format.dtype), estimate, format)
    assert error > bound

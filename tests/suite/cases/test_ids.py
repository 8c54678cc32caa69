"""Case ids: one spelling for each case, and a reason for each refusal."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformance.cases import catalog, ids
from conformance.cases.numerics import FLOATS
from conformance.errors import UsageError
from conformance.judging.arena import Arena
from conformance.operations import OPERATIONS

TANH, MAX, LOG = (f"{m}/forward/float32" for m in ("activation/tanh", "pool/max", "softmax/log"))


def test_the_default_run_has_ten_thousand_cases_and_no_large_one():
    sizes = catalog.listed()
    assert len(sizes.keys() - catalog.NAMED) >= 10_000
    assert max(sizes.values()) <= ids.LARGE < max(catalog.listed(large=True).values())


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_every_listed_case_is_rebuilt_from_its_id(operation):
    for case in *operation.cases(), *operation.large_cases():
        parsed = ids.parse(case.id)
        assert parsed.id == case.id
        assert all(parsed[name] == case[name] for name in operation.options), case.id


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        (" Activation / TANH /forward/float32/02x3 ", f"{TANH}/2x3"),
        (f"{TANH}/4/beta=-0/alpha=1.0/in=nchw/data=typical", f"{TANH}/4"),
        (f"{TANH}/4/beta=5e-1/inplace/alpha=2.0", f"{TANH}/4/inplace/alpha=2/beta=0.5"),
        ("activation/elu/forward/float16/4", "activation/elu/forward/float16/4/coef=1"),
        (f"{MAX}/1x1x6x6/window=2", f"{MAX}/1x1x6x6/window=2x2/stride=2x2/padding=0x0"),
        (f"{LOG}/2x3x4/axis=-1", f"{LOG}/2x3x4/axis=2"),
        (f"{LOG}/2x3/axis=-1", f"{LOG}/2x3"),
    ],
)
def test_other_spellings_give_the_canonical_id(text, canonical):
    assert ids.parse(text).id == canonical


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "OPERATION/MODE"),
        (TANH, "OPERATION/MODE"),
        ("dropout/tanh/forward/float32/4", "not one of activation"),
        ("activation/max/forward/float32/4", "not one of sigmoid"),
        ("activation/tanh/sideways/float32/4", "not one of forward"),
        ("activation/tanh/forward/float8/4", "not one of float16"),
        (f"{TANH}/4x", "whole numbers"),
        (f"{TANH}/-4", "whole numbers"),
        (f"{TANH}/4x0", "each at least 1"),
        (f"{TANH}/1x1x1x1x1x1x1x1x1", "1 to 8 sizes"),
        (f"{TANH}/65536x65537", "the limit is 2^32"),
        (f"{TANH}/{'1x' * 1000}1", "over 2000 characters"),
        (f"{TANH}/4/", "not one of coef"),
        (f"{TANH}/4/window=2", "not one of coef"),
        (f"{TANH}/4/alpha=2/alpha=2", "given twice"),
        (f"{TANH}/4/alpha=nan", "alpha: nan is neither 0"),
        (f"{TANH}/4/alpha=1e31", "1e-30 to 1e30"),
        (f"{TANH}/4/alpha=two", "alpha: 'two' is not a number"),
        (f"{TANH}/4/coef=1", "takes 0 values"),
        (f"{TANH}/4/inplace=no", "takes no value"),
        (f"{TANH}/4/inplace/in=nhwc", "same layout"),
        (f"{TANH}/4/out=broadcast", "out: 'broadcast' is not one of"),
        ("activation/tanh/forward/int8/4", "int8 has a meaning only"),
        ("activation/relu/forward/int8/4/data=nan", "int8 data"),
        (f"{MAX}/4x4/window=2", "1 to 3 spatial axes"),
        (f"{MAX}/1x1x4", "needs a window"),
        (f"{MAX}/1x1x4/window=2x2", "must have 1 or 1 values"),
        (f"{MAX}/1x1x4/window=2/stride=0", "from 1 to"),
        (f"{MAX}/1x1x4/window=2/padding=2", "smaller than the window"),
        (f"{MAX}/1x1x4/window=5", "does not fit"),
        (f"{MAX}/1x1x4/window=9000000/padding=8000000", "far larger"),
        (f"{MAX}/65536x1x40000/window=40000/stride=1/padding=39999", "the limit is 2^32"),
        (f"{MAX}/1x1x4/window=1/inplace", "never in place"),
        (f"{LOG}/2x3/axis=2", "out of range"),
        (f"{LOG}/1x16777217", "at most 16777216"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_bad_id_is_refused_with_the_reason(text, reason):
    with pytest.raises(UsageError) as refusal:
        ids.parse(text)
    assert reason in str(refusal.value).partition("is not a case id")[2]


@given(st.integers(0, 2**32), st.sampled_from(list(OPERATIONS.values())), st.sampled_from(FLOATS))
def test_a_random_case_round_trips(seed, operation, dtype):
    case = operation.random_case(
        random.Random(seed), dtype, operation.directions[seed % 2], 1 + seed % 100_000
    )
    try:
        case = ids.validated(case)
    except ValueError:
        with pytest.raises(UsageError):
            ids.parse(case.id)
    else:
        assert ids.parse(case.id).id == case.id


_VALUES = st.text("0123456789x,.-e=/", max_size=14) | st.text(max_size=4) | st.floats().map(repr)
_NAMES = sorted({name for operation in OPERATIONS.values() for name in operation.options})


@given(
    st.sampled_from([TANH, "activation/elu/backward/float64", MAX, LOG]),
    st.lists(st.integers(0, 9) | st.integers(0, 10**12), min_size=1, max_size=5),
    st.dictionaries(st.sampled_from(_NAMES), _VALUES, max_size=2),
)
def test_any_text_is_refused_or_has_a_canonical_id(start, shape, options):
    parts = [start, "x".join(map(str, shape)), *map("=".join, options.items())]
    try:
        case = ids.parse("/".join(parts))
    except UsageError as refusal:
        assert str(refusal).partition("is not a case id: ")[2]
    else:
        assert ids.parse(case.id).id == case.id


def test_strides_place_a_tensor_and_have_one_spelling():
    case = ids.parse(f"{TANH}/2x3/strides = X: 010x2+1 , out:1x2+0")
    assert case.id == f"{TANH}/2x3/strides=out:1x2,x:10x2+1"
    arena = Arena(case)
    assert (arena.arrays["x"].strides, arena.arrays["out"].strides) == ((40, 8), (4, 8))
    assert arena.offset(arena.arrays["x"]) % 4 == 1


@pytest.mark.parametrize(
    ("strides", "reason"),
    [
        ("x:3x1,x:3x1", "is not a list of tensors"),
        ("w:3x1", "not one of x, out"),
        ("x:1", "x needs 2 strides"),
        ("out:0x1", "would overlap"),
        ("x:9999999999x1", "the limit is 2\\^32"),
        ("x:4x1/inplace", "the same strides"),
    ],
)
def test_strides_that_make_no_sense_are_refused(strides, reason):
    with pytest.raises(UsageError, match=reason):
        ids.parse(f"{TANH}/2x3/strides={strides}")

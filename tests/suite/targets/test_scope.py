"""A module that takes only some dtypes, layouts and keywords, or misnames a function."""

import functools
import inspect
import types
from unittest import SkipTest

import numpy as np
import pytest
from command_line import cli, relu, results

from conformance import testing
from conformance.errors import UsageError
from conformance.targets import names
from conformance.targets import numpy as sound

RELU = relu("2x3x4x5")
POOL = "pool/max/forward/float32/2x3x7x7/window=2x2"
CONVOLUTION = "convolution/plain/forward/float32/1x4x6x6/filters=4/window=3x3"
ATTENTION = "attention/plain/forward/float16/2x2x16x16"
NORM = "norm/batch/forward/float16/4x3x5x5"


def backward(case, direction="backward"):
    return case.replace("forward", direction)


def module(**contents):
    made = types.ModuleType("mine")
    vars(made).update(contents)
    return made


def outcome(case, target):
    try:
        return testing.check(case, target).status
    except SkipTest as reason:
        return str(reason)


def taking_only(*keywords):
    """The numpy target behind narrower signatures. It assumes the documented neutral values."""

    def narrowed(function):
        def narrow(*arguments, **given):
            assert given.keys() <= {"out", *keywords}
            if function is sound.activation:
                given = {"coef": 1.0} | given
            if function in (sound.pool, sound.pool_backward):
                given = {"stride": arguments[-1], "padding": (0, 0)} | given
            return function(*arguments, **given)

        narrow.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in ("out", *keywords)]
        )
        return narrow

    return module(**{name: narrowed(getattr(sound, name)) for name in sound.__all__})


@pytest.mark.parametrize(
    ("case", "needed"),
    [
        (RELU, ""),
        (backward(RELU) + "/chained", ""),
        (f"{RELU}/alpha=2/beta=1", "alpha beta"),
        (f"{RELU}/nan=ignore", "nan"),
        (RELU.replace("relu", "swish"), ""),
        (RELU.replace("relu", "elu") + "/coef=2", "coef"),
        (RELU.replace("relu", "leaky_relu"), "coef"),
        (POOL, ""),
        (backward(POOL), ""),
        (f"{POOL}/stride=1/padding=1x0", "stride padding"),
        (f"{POOL}/ceil", "ceil_mode"),
        ("softmax/accurate/backward/float32/2x9", ""),
        ("softmax/log/forward/float32/2x9", "algorithm"),
        (CONVOLUTION, ""),
        (backward(CONVOLUTION, "backward_data"), ""),
        (backward(CONVOLUTION, "backward_filter") + "/groups=2/tf32", "groups tf32"),
        (f"{CONVOLUTION}/stride=1x2/padding_after=1/dilation=2", "stride padding dilation"),
        (f"{CONVOLUTION}/bias/activation=relu", "bias activation"),
        (ATTENTION, ""),
        (backward(ATTENTION), ""),
        (backward(ATTENTION) + "/deterministic", "deterministic"),
        (f"{ATTENTION}/causal/window=4/scale=0.5/bias=1x1", "causal window scale bias"),
        (f"{ATTENTION}/dropout=0.5", "dropout seed"),
        (NORM, "epsilon training"),
        ("norm/rms/forward/float32/4x9/inference", "epsilon"),
        (f"{NORM}/running", "epsilon training momentum running_mean running_var"),
        (backward(NORM), "mean inverse_std"),
    ],
)
def test_a_case_runs_with_just_the_keywords_that_it_needs(case, needed):
    needed = needed.split()
    assert outcome(case, taking_only(*needed)) == "pass"
    for lacking in needed:
        others = [name for name in needed if name != lacking]
        assert outcome(case, taking_only(*others)).endswith(f"has no keyword {lacking}")


def test_a_decorator_gets_the_keywords_that_its_function_lacks():
    def plain(x):
        return np.maximum(x, 0)

    @functools.wraps(plain)
    def activation(x, mode, **keywords):
        keywords["out"][...] = keywords["alpha"] * plain(x)

    assert outcome(f"{RELU}/alpha=2", module(activation=activation)) == "pass"


@pytest.mark.parametrize(
    ("case", "declared", "expected"),
    [
        (RELU, {"DTYPES": "float32", "LAYOUTS": {"nchw"}}, "pass"),
        (RELU, {"DTYPES": ["float16"]}, "DTYPES has no float32"),
        (f"{RELU}/in=nhwc", {"LAYOUTS": ["nhwc"]}, "LAYOUTS has no nchw"),
        (f"{RELU}/strides=x:60x1x15x3", {"LAYOUTS": ["nchw"]}, "LAYOUTS has no 60x1x15x3"),
        (f"{CONVOLUTION}/w=nhwc", {"LAYOUTS": ["nchw"]}, "LAYOUTS has no nhwc"),
        (f"{NORM}/in=nhwc/out=nhwc", {"DTYPES": ["float16"], "LAYOUTS": ["nhwc"]}, "pass"),
        (backward(NORM) + "/in=nhwc/out=nhwc", {"LAYOUTS": ["nhwc"]}, "pass"),
        (f"{NORM}/misaligned=scale", {"LAYOUTS": ["nchw"]}, "LAYOUTS has no offset"),
        (f"{ATTENTION}/bias=1x1/dropout=0.5/in=bshd/out=bshd", {"LAYOUTS": ["bshd"]}, "pass"),
        (ATTENTION, {"LAYOUTS": ["bshd"]}, "LAYOUTS has no bhsd"),
    ],
)
def test_dtypes_and_layouts(case, declared, expected):
    assert outcome(case, module(**sound.FUNCTIONS, **declared)).endswith(expected)


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"DTYPES": ["float32", "fp16"]}, "DTYPES has 'fp16'.*float16"),
        ({"DTYPES": np.float32}, "numpy.float32"),
        ({"LAYOUTS": [["nchw"]]}, r"LAYOUTS has \['nchw'\]"),
        ({"LAYOUTS": ()}, "LAYOUTS is empty"),
    ],
)
def test_a_wrong_declaration_is_refused(declared, cause):
    with pytest.raises(UsageError, match=cause):
        testing.check(RELU, module(**sound.FUNCTIONS, **declared))


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("sofmax", "softmax"),
        ("Softmax", "softmax"),
        ("softmax_forward", "softmax"),
        ("softmax_bwd", "softmax_backward"),
        ("pooling", "pool"),
        ("activation2", None),
        ("launch", None),
    ],
)
def test_near_misses(name, meant):
    found = names.hints(module(activation=sound.activation, **{name: print}))
    assert found == ({meant: f"should {name} be named {meant}?"} if meant else {})


def test_a_module_with_only_a_near_miss_gets_the_hint():
    with pytest.raises(NotImplementedError, match="should activate be named activation"):
        testing.check(RELU, module(activate=sound.activation))


def test_the_commands_respect_a_modules_scope(tmp_path):
    source = (
        "from conformance.targets import numpy\n"
        "DTYPES, LAYOUTS = ['float16'], ['nchw']\n"
        "sofmax = numpy.softmax\n"
        "def activation(x, mode, *, out):\n"
        "    assert x.dtype == 'float16' and x.flags.c_contiguous and out.flags.c_contiguous\n"
        "    numpy.activation(x, mode, coef=1.0, out=out)\n"
    )
    (tmp_path / "narrow.py").write_text(source)
    target = "--target", "narrow", "--jobs", 1
    out = cli(tmp_path, 0, "run", "activation/relu/*", "softmax/log/forward/float16/2x3", *target)
    assert "Hint: should sofmax be named softmax?" in out and "PARTLY TESTED" in out
    dtypes = "--dtype", "float16", "--dtype", "bfloat16"
    cli(tmp_path, 0, "sweep", "relu", "leaky_relu", *dtypes, *target, "--json", "s.json")
    found = [sweep["status"] for sweep in results(tmp_path / "s.json")["sweeps"]]
    assert found == ["pass", *["unsupported"] * 3]
    hunt = "hunt", "activation", "--seconds", 2, "--max-elements", 64
    assert "PARTLY TESTED" in cli(tmp_path, 0, *hunt, *target)
    (tmp_path / "typo.py").write_text(source.replace("nchw", "nhcw"))
    assert not cli(tmp_path, 2, "run", RELU, "--target", "typo")

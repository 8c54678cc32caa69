"""What a limit excuses, and all that it must not."""

import itertools
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from conformance import testing
from conformance.accepting import draft, entries
from conformance.accepting.excuses import excuse
from conformance.cases import catalog
from conformance.errors import SuiteError, UsageError
from conformance.judging.finding import Finding
from conformance.results import Acceptance, Binade, Deviation, Result
from conformance.running import sweep
from conformance.running.workers import Crash, NotRun
from conformance.targets import numpy as sound
from conformance.targets.base import ModuleTarget

TANH = "activation/tanh/forward/float32/100000"  # several of the judge's boxes
CHAINED = "activation/tanh/backward/float32/99/chained"
ANYTHING = [Acceptance("*", measure, 1e308, "why not") for measure in Deviation._fields]


def inexact(also=lambda x, out, old: None, backward=sound.activation_backward):
    """A module whose first output is off by 0.01, and which may then do worse."""

    def activation(x, mode, *, out, **keywords):
        old = out.copy()
        sound.activation(x, mode, out=out, **keywords)
        out.flat[0] += 0.01
        also(x, out, old)

    module = types.ModuleType("mine")
    module.activation, module.activation_backward = activation, backward
    return module


def judged(case, module, acceptances=ANYTHING):
    result = catalog.run(case, ModuleTarget("mine", module))
    excuse(result, acceptances)
    return result


def within(measure, limit, cases="*"):
    return [Acceptance(cases, measure, limit, "why not")]


def test_an_entry_needs_both_its_glob_and_its_limit():
    assert judged(TANH, inexact(), within("absolute", 0.011)).status == "accepted"
    assert judged(TANH, inexact(), within("absolute", 1, "*/relu/*")).status == "fail"
    beyond = judged(TANH, inexact(), within("absolute", 0.009))
    assert beyond.status == "fail" and "beyond the limit of 0.009 absolute" in beyond.message
    ulps = beyond.error
    assert judged(TANH, inexact(), within("ulps", ulps)).status == "accepted"
    assert judged(TANH, inexact(), within("ulps", ulps * 0.999)).status == "fail"


@pytest.mark.parametrize("part", [slice(1, 999), slice(-999, None)], ids=["same box", "later box"])
def test_the_limit_holds_for_elements_that_the_message_does_not_name(part):
    def spoil(x, out, old):
        out[abs(x[:999]).argmin()] += 0.01  # by far the most ULP
        out[part][x[part].argmax()] += 0.02

    result = judged(TANH, inexact(spoil), within("absolute", 0.011))
    assert result.status == "fail" and result.deviation.absolute == pytest.approx(0.02, 1e-3)


def sets_last(value):
    return lambda x, out, old: out.put(-1, value(old[-1]) if callable(value) else value)


_calls = itertools.count()
FAULTS = {
    "nan": (TANH, sets_last(np.nan)),
    "infinity": (TANH, sets_last(np.inf)),
    "a number for nan": (f"{TANH}/data=nan", lambda x, out, old: np.nan_to_num(out, copy=False)),
    "a number for infinity": (
        "activation/exp/forward/float16/999/data=positive/alpha=65536",
        lambda x, out, old: np.nan_to_num(out, copy=False),
    ),
    "unwritten": (TANH, sets_last(lambda old: old)),
    "unwritten in place": ("activation/tanh/forward/float32/9/inplace", sets_last(lambda old: old)),
    "unwritten blend": ("activation/tanh/forward/float32/9/beta=1", sets_last(lambda old: old)),
    "stray write": (TANH, lambda x, out, old: as_strided(out, (out.size + 1,)).put(-1, 0)),
    "changed input": (TANH, lambda x, out, old: x.put(5, 0)),
    "exception": (TANH, lambda x, out, old: 1 / 0),
    "unrepeatable": (TANH, lambda x, out, old: out.put(0, next(_calls))),
    "an example's own tolerance": ("example/sigmoid", lambda x, out, old: None),
    "an example that stops early": ("example/tanh-lanes", lambda x, out, old: None),
}


@pytest.mark.parametrize(("case", "fault"), FAULTS.values(), ids=FAULTS)
def test_no_limit_excuses(case, fault):
    result = judged(case, inexact(fault))
    assert (result.status, result.deviation) == ("fail", None)
    assert "not accepted" in result.message


def test_an_accepted_first_call_does_not_hide_the_second():
    assert judged(CHAINED, inexact(), within("absolute", 0.011)).status == "accepted"
    for value, acceptances in (np.nan, ANYTHING), (50, within("absolute", 0.011)):
        module = inexact(backward=lambda *_, out, value=value: out.fill(value))
        assert judged(CHAINED, module, acceptances).status == "fail"
    del module.activation_backward
    assert judged(CHAINED, module).status == "unsupported"


def part(ulps, deviation):
    finding = Finding("wrong", "", deviation=deviation)
    return sweep._Part(Binade(1.0, ulps, 1.0, 1.0, ""), 1, 0, [finding], {})


@pytest.mark.parametrize(
    ("other", "deviation"),
    [
        (part(5, Deviation(3.0, 5)), (3.0, 99)),
        (part(5, None), None),
        (Crash("SIGSEGV"), None),
        (NotRun("out of memory"), None),
        (NotImplementedError("not these"), None),
    ],
)
def test_every_binade_of_a_sweep_counts(other, deviation):
    case = sweep.sweep_case("tanh", "float16", None)
    summed = sweep._summed(case, "mine", [part(99, Deviation(0.1, 99)), other])
    assert summed.result.deviation == deviation


def test_check_takes_a_file(tmp_path):
    path = tmp_path / "accept.toml"
    path.write_text('[[accept]]\ncases = "*/tanh/*"\nabsolute = 0.011\nreason = "a table"')
    assert testing.check(TANH, inexact(), accept=path).status == "accepted"
    with pytest.raises(AssertionError, match="beyond the limit"):
        testing.check(TANH, inexact(sets_last(7)), accept=path)
    with pytest.raises(UsageError, match="has known defects"):
        testing.check(TANH, accept=path)


@pytest.mark.parametrize(
    "deviation", [(1.049e-7, 10.49), (5e-324, 1e15), (1.79e308, 1e15), (1, np.inf)]
)
def test_a_draft_covers_its_own_results(tmp_path, deviation):
    result = Result(TANH.replace("32", "64"), "fail", deviation=Deviation(*deviation))
    draft.write([result], path := tmp_path / "draft.toml")
    excuse(result, entries.read(path))
    assert result.status == "accepted"
    text = path.read_text()
    with pytest.raises(SuiteError, match="never replaces"):
        draft.write([result], path)
    assert path.read_text() == text

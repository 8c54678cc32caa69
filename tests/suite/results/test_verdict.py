"""The verdict says what was tested, what was declined, and how grave the defects are."""

import subprocess
import sys

import pytest
from command_line import ROOT
from made_up_runs import result, run

from conformance.reports import console


def of(*groups):
    """A run from a count, a status and perhaps a message for each group of cases."""
    kinds = [(status, "".join(why)) for count, status, *why in groups for _ in range(count)]
    return run(*(result(s, f"example/{n}", message=why) for n, (s, why) in enumerate(kinds)))


@pytest.mark.parametrize(
    ("groups", "line"),
    [
        ([(2, "pass")], "CONFORMS: 2 passed on made-up."),
        (
            [(1, "known:softmax-5d-unwritten")],
            "NOTHING NEW: 0 of 1 passed on made-up. "
            "1 case showed 1 known cuDNN defect: 1 wrong value, 0 crash, 0 accuracy.",
        ),
        (
            [(9, "pass"), (2, "known:early-zero,pool-grid-limit")],
            "NOTHING NEW: 9 of 11 passed on made-up. "
            "2 cases showed 2 known cuDNN defects: 0 wrong value, 1 crash, 1 accuracy.",
        ),
        (
            [(9, "pass"), (2, "known:early-zero")],
            "CONFORMS: 9 of 11 passed on made-up. "
            "2 cases showed 1 known cuDNN defect: 0 wrong value, 0 crash, 1 accuracy.",
        ),
        (
            [(5, "pass"), (1, "unsupported", "int8"), (640, "unsupported", "only ReLU.\nSorry")],
            "PARTLY TESTED: 5 passed on made-up. "
            "Declined 641 of 646 (99%), 640 of them for one reason: only ReLU.",
        ),
        (
            [(200, "pass"), (1, "unsupported")],
            "CONFORMS: 200 passed on made-up. Declined 1 of 201 (under 1%): no reason given.",
        ),
    ],
)
def test_a_run_with_no_failure(groups, line):
    assert of(*groups).verdict() == (0, line)


def test_a_run_in_which_nothing_passed_does_not_conform():
    assert of((1, "known:early-zero")).verdict()[1].startswith("NOTHING NEW: 0 of 1 passed")


@pytest.mark.parametrize("status", ["known:from-a-later-release", "known"])
def test_a_defect_that_this_release_does_not_know_is_not_harmless(status):
    line = of((9, "pass"), (1, status)).verdict()[1]
    assert line.startswith("NOTHING NEW: ")
    assert "1 unknown severity" in line


def test_a_case_that_could_not_run_outweighs_passes_and_not_failures():
    missed = result("unsupported", "example/large", message="out of memory", not_run=True)
    line = "INCOMPLETE: 1 passed on made-up. 1 case could not run: out of memory."
    assert run(result(), missed).verdict() == (3, line)
    assert run(result("fail"), missed).verdict()[0] == 1


def test_the_console_lists_the_gravest_defects_first(capsys):
    console.show(of((1, "known:early-zero,pool-grid-limit"), (2, "known:later,swish-nan")))
    lines = capsys.readouterr().out.splitlines()[1:5]
    assert [" ".join(line.partition(":")[0].split()) for line in lines] == [
        "wrong value swish-nan (2 cases)",
        "unknown severity later (2 cases)",
        "crash pool-grid-limit (1 case)",
        "accuracy early-zero (1 case)",
    ]


def test_report_does_without_numpy():
    code = "import sys, conformance.cli.report; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_a_function_that_was_never_tested_is_no_conformance():
    forward = [result(id=f"softmax/log/forward/float32/{n}x3") for n in range(1, 9)]
    misnamed = result("unsupported", "softmax/log/backward/float32/2x3")
    declined = result("unsupported", "softmax/fast/forward/float32/2x3")
    assert run(*forward, misnamed).verdict()[1].startswith("PARTLY TESTED: 8 passed")
    assert run(*forward, declined).verdict()[1].startswith("CONFORMS: 8 passed")

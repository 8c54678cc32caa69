"""`--target my_module`, and `conformance.testing` in a user's own pytest file."""

import os
import subprocess
import sys
import types
from unittest import SkipTest

import faulty_target as faults
import pytest
from command_line import ROOT, cli, relu, results

from conformance import testing
from conformance.cases.catalog import NoMatchError


def test_each_mishap_costs_exactly_one_case(tmp_path):
    mishaps = {
        relu(faults.RAISES): ("fail", 'raise IndexError("off by one")'),
        relu(faults.QUITS): ("fail", "SystemExit"),
        relu(faults.SEGFAULTS): ("crash", "killed by SIGSEGV"),
        relu(faults.EXITS): ("crash", "exited with status 0"),
        relu(faults.HANGS): ("crash", "timed out after 2 s"),
    }
    cases = [case for n, bad in enumerate(mishaps, 1) for case in (relu(n), bad)] + [relu(9)]
    cli(tmp_path, 1, "run", *cases, "--target", "my_module", "--timeout", 2, "--json", "r.json")
    found = results(tmp_path / "r.json")["cases"]
    assert [case["id"] for case in found] == cases
    for case in found:
        status, words = mishaps.get(case["id"], ("pass", ""))
        assert case["status"] == status
        assert words in case.get("message", "")


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("raises at import", "a_missing_dependency"), ("aborts at import", "SIGABRT")],
)
def test_a_module_that_cannot_be_imported_fails_with_the_cause(tmp_path, trouble, cause):
    assert cause in cli(tmp_path, 1, "run", relu(5), "--target", "my_module", TROUBLE=trouble)


def test_a_module_with_none_of_the_functions_tests_nothing(tmp_path):
    assert "defines none of" in cli(tmp_path, 3, "run", relu(5), "--target", "string")


def test_a_users_pytest_file_runs_under_xdist(tmp_path):
    pytest.importorskip("xdist")
    chosen = [relu(n) for n in (5, 6, faults.WRONG, faults.DECLINES)]
    (tmp_path / "test_mine.py").write_text(
        "import faulty_target, pytest\n"
        "from conformance import testing\n"
        f"@pytest.mark.parametrize('case', testing.cases(*{chosen}))\n"
        "def test_conforms(case):\n"
        "    testing.check(case, faulty_target)\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-n", "2"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert "1 failed, 2 passed, 1 skipped" in done.stdout
    assert "actual 1234.5" in done.stdout


def test_check_takes_a_targets_name_and_needs_no_pytest():
    code = (
        "import sys; sys.modules['pytest'] = None; from conformance import testing; "
        "print(testing.check('example/sigmoid', 'numpy').status)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "pass\n"


def test_check_skips_a_missing_function_but_not_a_module_that_has_none():
    with pytest.raises(SkipTest, match="no function softmax"):
        testing.check("softmax/log/forward/float32/2x3", faults)
    with pytest.raises(NotImplementedError, match="defines none of"):
        testing.check(relu(5), types.ModuleType("empty"))


def test_a_selection_never_shrinks_silently():
    assert "example/sigmoid" in testing.cases("example/*")
    with pytest.raises(NoMatchError):
        testing.cases("example/*", "dropout/*")
    with pytest.raises(ValueError, match="pass each of"):
        testing.check("example/*", "numpy")

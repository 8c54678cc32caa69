import math
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from made_up_runs import HOSTILE, POOL, TANH, invoke, result, run, sweep

from conformance import results_file
from conformance.cli.diff import command
from conformance.compare.table import majority
from conformance.errors import UsageError
from conformance.results.grouping import pattern

STEADY = result(id="example/sigmoid")


@pytest.fixture
def diff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def diff(*arguments):
        words = []
        for index, argument in enumerate(arguments):
            if not isinstance(argument, str):
                results_file.save(argument, tmp_path / f"{index}.json")
                argument = f"{index}.json"
            words.append(argument)
        return invoke(command, *words)

    return diff


def node(name, *cases, driver="580", **fields):
    return run(STEADY, *cases, environment={"host": name, "device": 0, "driver": driver}, **fields)


@pytest.mark.parametrize(
    ("before", "after", "code", "heading"),
    [
        ("pass", "fail", 1, "Regressions: 1"),
        ("pass", "crash", 1, "Regressions: 1"),
        ("pass", "known:a", 1, "Regressions: 1"),
        ("known:a", "fail", 1, "Regressions: 1"),
        ("known:a", "known:b", 1, "Regressions: 1"),
        ("known:a", "known:a,b", 1, "Regressions: 1"),
        ("fail", "crash", 1, "Regressions: 1"),
        ("unsupported", "fail", 1, "Regressions: 1"),
        ("unsupported", "known:a", 1, "Regressions: 1"),
        (None, "fail", 1, "New cases that fail: 1"),
        (None, "crash", 1, "New cases that fail: 1"),
        ("pass", "unsupported", 1, "Lost support: 1"),
        ("fail", "unsupported", 1, "Lost support: 1"),
        ("pass", None, 1, "Missing cases: 1"),
        ("fail", None, 1, "Missing cases: 1"),
        ("fail", "pass", 0, "Fixes: 1"),
        ("known:a", "pass", 0, "Fixes: 1"),
        ("crash", "fail", 0, "Wrong before, and differently now: 1"),
        ("fail", "known:a", 0, "Wrong before, and differently now: 1"),
        ("known:a,b", "known:a", 0, "Wrong before, and differently now: 1"),
        ("fail", "fail", 0, "The second run still has 1 failure."),
        ("unsupported", "pass", 0, "Gained support: 1"),
        (None, "pass", 0, "New cases: 1"),
        ("known:a,b", "known:b,a", 0, "not recorded\n\nNO REGRESSION in 2 cases."),
    ],
)
def test_each_change_of_status(diff, before, after, code, heading):
    runs = [run(STEADY, *([result(status)] if status else [])) for status in (before, after)]
    actual, output = diff(*runs)
    assert actual == code
    assert heading in output


def test_an_old_failure_does_not_shelter_a_much_larger_one(diff):
    before = run(result("fail", error=9))
    assert diff(before, run(result("fail", error=10)))[0] == 0
    code, output = diff(before, run(result("fail", error=math.inf)))
    assert code == 1
    assert "9 -> inf ULP" in output


def test_a_new_known_case_fails_only_a_strict_run(diff):
    assert diff(run(STEADY), run(STEADY, result("known:a")))[0] == 0
    assert diff(run(STEADY), run(STEADY, result("known:a"), strict=True))[0] == 1


@pytest.mark.parametrize("status", ["pass", "known:a", "fail"])
def test_changed_bits_fail_on_request(diff, status):
    runs = run(result(status)), run(result(status, digest="bb"))
    assert diff(*runs)[0] == 0
    assert diff(*runs, "--fail-on-bits")[0] == 1
    assert diff(runs[0], runs[0], "--fail-on-bits")[0] == 0


@pytest.mark.parametrize("count", [2, 3])
def test_bits_that_cannot_be_compared_are_not_called_equal(diff, count):
    runs = [run(result())] * (count - 1) + [run(result(digest=None))]
    assert diff(*runs)[0] == 0
    assert diff(*runs, "--fail-on-bits")[0] == 3


@pytest.mark.parametrize("count", [2, 3])
def test_doubtful_runs_are_never_clean(diff, count):
    good = [run(STEADY)] * (count - 1)
    for runs, words in [
        ([*good, run(STEADY, complete=False)], "nterrupted"),
        ([run(STEADY, complete=False), *good], "nterrupted"),
        ([*good, run(STEADY, untested="cuDNN's kernels did not run.")], "kernels did not run"),
        ([run()] * count, "No case was tested"),
        ([run(result("unsupported"))] * count, "No case was tested"),
        ([*good, run(result()), "--common"], "No case was tested"),
    ]:
        code, output = diff(*runs)
        assert code == 3
        assert words in output.splitlines()[-1]


@pytest.mark.parametrize("count", [2, 3])
def test_what_every_run_left_out_is_repeated_in_the_verdict(diff, count):
    code, output = diff(*[run(STEADY, untested="No kernels ran.")] * count)
    assert code == 0
    assert output.endswith("No kernels ran.\n")


@pytest.mark.parametrize("count", [2, 3])
def test_common_forgives_absent_cases_but_no_failure(diff, count):
    whole = [run(STEADY, result())] * (count - 1)
    assert diff(*whole, run(STEADY))[0] == 1
    assert diff(*whole, run(STEADY), "--common")[0] == 0
    assert diff(*whole, run(STEADY, result("fail", POOL)), "--common")[0] == 1


def test_thousands_of_changes_read_as_a_few_lines_after_the_environment(diff):
    ids = [f"pool/max/forward/float{b}/{n}x3/in=nhwc" for b in (16, 32) for n in range(1, 1001)]
    before = node("a", *(result(id=id_) for id_ in ids))
    after = node("a", *(result("fail", id_, 40) for id_ in ids), driver="590")
    assert diff(before, after)[1].splitlines() == [
        "Environment",
        "  driver: 580 -> 590",
        "  variables were not recorded",
        "",
        "Regressions: 2,000",
        "  pass -> fail  2,000 cases in pool/max/forward/{float16,float32}/* with in=nhwc",
        "      such as pool/max/forward/float16/1x3/in=nhwc: 0.5 -> 40 ULP",
        "",
        "FAILED (regressions: 2,000).",
    ]
    assert diff(before, after, "--all")[1].count("pass -> fail") == 2000


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([TANH], TANH),
        ([TANH, TANH.replace("tanh", "elu")], "activation/{elu,tanh}/forward/float32/2x3x4x5"),
        ([POOL, f"{POOL}/beta=1"], "pool/max/backward/float16/* with 1x2x5x5, window=3x3"),
        ([f"example/{name}" for name in "abcd"], "example/*"),
        (["sweep/tanh/float16", "sweep/elu/float16"], "sweep/{elu,tanh}/float16"),
    ],
)
def test_patterns(ids, expected):
    assert pattern(ids) == expected


def test_sweeps_compare_by_binade(diff):
    def of(status, errors):
        return run(sweeps=[sweep(status, errors)])

    code, output = diff(of("pass", {}), of("pass", {4.0: 0.25}), "--fail-on-bits")
    assert code == 1
    assert "1 of 64 binades changed; the one from 4: 0.5 -> 0.25 ULP" in output
    # In the rest, the status and the worst error stay as they were.
    known = of("known:a", {-8.0: 1e6})
    reordered = of("known:a", {-8.0: 1e6})
    reordered.sweeps[0].binades.reverse()
    assert diff(known, reordered, "--fail-on-bits")[1].split("\n\n")[1].startswith("NO REGRESSION")
    code, output = diff(known, of("known:a", {-8.0: 1e6, 2.0: 3}))
    assert code == 1
    assert "from 2: 0.5 -> 3 ULP" in output
    assert diff(of("fail", {1.0: 2, 2.0: 99}), of("fail", {1.0: 50, 2.0: 99}))[0] == 1
    assert diff(known, known, known)[0] == 0
    assert diff(known, known, of("known:a", {-4.0: 1e6}))[0] == 1


def test_the_machines_against_the_majority_are_named_with_what_sets_them_apart(diff):
    good = [node(f"good{n}", result()) for n in range(3)]
    bad = [node(f"bad{n}", result("fail"), driver="590") for n in range(2)]
    code, output = diff(*bad, *good)
    assert code == 1
    assert "driver: 580 (3 runs), 590 (2 runs)" in output
    assert "on 1 case: bad0 GPU 0 (0.json), bad1 GPU 0 (1.json)\n  with driver 590\n" in output
    assert f"fail, majority pass  {TANH}" in output
    assert "good" not in output


def test_a_fleet_agrees_whatever_the_order_of_cases(diff):
    cases = [STEADY, result("known:a"), result("unsupported", POOL)]
    code, output = diff(run(*cases), run(*cases[::-1]), run(*cases))
    assert code == 0
    assert output.endswith("ALL 3 RUNS AGREE on 2 cases.\n")


@pytest.mark.parametrize(
    ("statuses", "words"),
    [
        (["pass", "pass", "fail", "fail"], "cases with no majority: 1"),
        (["pass", "known:a", "unsupported"], "cases with no majority: 1"),
        (["fail", "fail", "fail"], "cases failing in the majority: 1"),
        (["fail", "pass", "fail"], "pass, majority fail"),
        (["known:a", "known:a", "known:b"], "known (b), majority known (a)"),
        (["pass", "unsupported", "pass"], "unsupported, majority pass"),
    ],
)
def test_an_unwell_fleet_fails(diff, statuses, words):
    code, output = diff(*(node("n", result(status)) for status in statuses))
    assert code == 1
    assert words in output


@pytest.mark.parametrize(
    ("digests", "words"),
    [
        ("aab", "Other bits than the majority on 1 case: b GPU 0"),
        ("abc", "No majority on the bits"),
    ],
)
def test_bits_in_a_fleet(diff, digests, words):
    runs = [node(digest, result(digest=digest)) for digest in digests]
    code, output = diff(*runs)
    assert code == 0
    assert words in output
    assert diff(*runs, "--fail-on-bits")[0] == 1


def test_a_fleet_of_individuals_stays_short(diff):
    runs = [node(f"n{n}", result(digest=str(n))) for n in range(30)]
    assert "and 14 more" in diff(*runs)[1]
    assert diff(*runs, "--all")[1].count("No majority on the bits") == 30


def test_the_vote_agrees_with_counting():
    rng = np.random.default_rng(0)
    codes, votes = rng.integers(3, size=(7, 500)), rng.random((7, 500)) < 0.7
    leaders, decided = majority(codes, votes)
    for column in range(500):
        counts = Counter(codes[votes[:, column], column])
        winners = [code for code, n in counts.items() if 2 * n > counts.total()]
        assert winners == ([leaders[column]] if decided[column] else [])


def test_two_gpus_in_a_folder_are_equals_and_not_before_and_after(diff):
    assert diff(node("a", result("fail")), node("b", result()))[0] == 0
    assert diff(".")[0] == 1
    assert diff("0.json", "1.json", "--fleet")[0] == 1


def test_an_installation_that_never_loaded_is_no_clean_comparison(diff):
    broken = run(result("fail", "setup/open-target"))
    assert diff(broken, broken)[0] == 3


def test_a_new_kind_of_failure_is_a_regression(diff):
    before = run(result("fail", message="wrong: 1 of 64 outputs."))
    after = run(result("fail", message="wrong: 1 of 64 outputs.\nstray-write: 8 guard elements"))
    assert (diff(before, before)[0], diff(before, after)[0]) == (0, 1)


def test_a_defect_that_comes_and_goes_is_no_regression(diff):
    assert diff(run(result("pass")), run(result("known:max-gradient-16-bit-sum")))[0] == 0


def test_the_word_baseline_names_the_shipped_file(diff, tmp_path, monkeypatch):
    monkeypatch.setattr(results_file, "BASELINE", tmp_path / "shipped.json.gz")
    results_file.save(run(result()), results_file.BASELINE)
    assert "pass -> fail" in diff("baseline", run(result("fail")))[1]


def test_wrong_usage(diff, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([run()], "needs two"),
        (["empty"], "holds no"),
        ([run(), ""], "Is a directory"),
        ([run(), "n" * 300], "too long"),
        ([run(), "absent.json"], "absent.json: No such file"),
        ([run(shard=(1, 2)), run(shard=(2, 2))], "`merge` first"),
    ]:
        with pytest.raises(UsageError, match=cause):
            diff(*arguments)


@pytest.mark.parametrize("count", [2, 3])
def test_text_from_files_stays_text(diff, count):
    odd = node(HOSTILE, result("fail", f"{HOSTILE}\nNO REGRESSION", message=HOSTILE))
    output = diff(*[node("a")] * (count - 1), odd)[1]
    assert r"[red] \x1b[2J \x00 \ud800" in output
    assert "\nNO REGRESSION" not in output


def test_the_real_command_refuses_a_truncated_file_without_a_traceback(tmp_path):
    (tmp_path / "cut.json").write_text('{"format": 1, "cas')
    words = [sys.executable, "-m", "conformance", "diff", *[tmp_path / "cut.json"] * 2]
    process = subprocess.run(words, capture_output=True, text=True)
    assert process.returncode == 2
    assert "truncated" in process.stderr
    assert "Traceback" not in process.stderr

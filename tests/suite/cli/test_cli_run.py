"""`run` and `list`: verdicts, exit codes and output files."""

from xml.etree import ElementTree

import faulty_target as faults
import pytest
from command_line import cli, relu, repeat_words, results, statuses

from conformance.judging.probes import TENSOR_CASES
from conformance.system.environment import describe_host

HOST_CASE = next(iter(TENSOR_CASES))


def test_with_no_gpu_nothing_is_tested_even_if_host_cases_could_run(tmp_path):
    out = cli(tmp_path, 3, "run", HOST_CASE, relu(5), "--device", "all", "--json", "r.json")
    assert out.splitlines()[-1].startswith("NOTHING TESTED on cudnn. There is no GPU to test: ")
    assert statuses(tmp_path / "r.json") == {}


def test_allow_cpu_says_what_did_not_run(tmp_path):
    out = cli(tmp_path, 0, "run", "--allow-cpu", HOST_CASE, "example/sigmoid", "--json", "r.json")
    assert out.splitlines()[-1].startswith("CONFORMS: 2 passed on numpy. cuDNN's kernels did not")
    assert results(tmp_path / "r.json")["target"] == "numpy"


def test_allow_cpu_does_not_excuse_a_missing_library(tmp_path):
    out = cli(tmp_path, 3, "run", relu(5), "--allow-cpu", "--library", "absent.so")
    assert "NOTHING TESTED" in out
    assert "absent.so" in out


def test_a_broken_library_fails_and_its_repeat_command_does_too(tmp_path):
    (tmp_path / "lib cudnn.so").write_text("not a library")
    out = cli(tmp_path, 1, "run", relu(5), "--allow-cpu", "--library", "lib cudnn.so")
    assert "lib cudnn.so is not a" in out
    assert "lib cudnn.so is not a" in cli(tmp_path, 1, *repeat_words(out))


def test_a_glob_that_matches_nothing_spoils_the_whole_selection(tmp_path):
    out = cli(tmp_path, 3, "run", "--target", "numpy", "example/*", "dropout/*")
    assert out == "NOTHING TESTED: no case matches 'dropout/*'.\n"


def test_a_run_of_only_unsupported_cases_tests_nothing(tmp_path):
    cases = relu(faults.DECLINES), "softmax/log/forward/float32/2x3", HOST_CASE, "setup/open-target"
    out = cli(tmp_path, 3, "run", "--target", "my_module", *cases)
    assert "the target has no function softmax" in out
    assert "4 unsupported" in out
    assert out.splitlines()[-1].startswith("NOTHING TESTED on my_module. Declined 4 of 4 (100%)")


def test_a_misnamed_function_shows_in_the_verdict(tmp_path):
    (tmp_path / "typo.py").write_text(
        "from conformance.targets.numpy import softmax, softmax_backward as softmax_grad"
    )
    cases = [f"softmax/log/{direction}/float32/2x3" for direction in ("forward", "backward")]
    assert cli(tmp_path, 0, "run", "--target", "typo", *cases).splitlines()[-1] == (
        "PARTLY TESTED: 1 passed on typo. "
        "Declined 1 of 2 (50%): the target has no function softmax_backward."
    )


def test_the_version_is_the_one_that_results_record(tmp_path):
    assert cli(tmp_path, 0, "--version") == f"cudnn-conformance {describe_host()['suite']}\n"


def test_a_failure_shows_its_values_and_a_command_that_repeats_it(tmp_path):
    first = cli(tmp_path, 1, "run", "--target", "my_module", relu(5), relu(faults.WRONG))
    title, values, inputs = first.splitlines()[:3]
    x = float(inputs.removeprefix("  input: x = "))
    assert title == f"FAIL {relu(faults.WRONG)}"
    assert f"At (100,): expected {max(x, 0.0)}, actual 1234.5" in values
    assert first.endswith("FAILED: 1 of 2 on my_module.\n")
    assert cli(tmp_path, 1, *repeat_words(first)).splitlines()[:3] == [title, values, inputs]


def test_every_output_has_the_failure_and_no_control_character(tmp_path):
    pytest.importorskip("matplotlib")
    cases = relu(5), relu(faults.ESCAPES), relu(faults.DECLINES)
    files = "--json", "r.json", "--junit", "r.xml", "--html", "r.html"
    out = cli(tmp_path, 1, "run", "--target", "my_module", *cases, *files)
    assert list(statuses(tmp_path / "r.json").values()) == ["pass", "fail", "unsupported"]
    assert results(tmp_path / "r.json")["environment"]["kernel"] == "draft 7"
    junit = ElementTree.parse(tmp_path / "r.xml")
    assert [len(junit.findall(f".//{tag}")) for tag in ("testcase", "failure")] == [3, 1]
    for text in out, (tmp_path / "r.xml").read_text(), (tmp_path / "r.html").read_text():
        assert r"bad\x1b[2J\x07\r\udcff" in text
        assert not {"\x1b", "\x07"} & set(text)
    assert "says the target" not in out.replace('print("CONFORMS, says the target")', "")


def test_shards_merge_into_the_whole_run_and_diff_sees_a_regression(tmp_path):
    (tmp_path / "ids.txt").write_text("\n".join(relu(n) for n in (5, 6, 7, 8, faults.WRONG)))
    run = "run", "@ids.txt", "--target", "my_module", "--json"
    cli(tmp_path, 0, *run, "sound.json", TROUBLE="none")
    cli(tmp_path, 1, *run, "shards/", "--shard", "1/2")
    assert cli(tmp_path, 2, "merge", "shards") == ""
    cli(tmp_path, 0, *run, "shards/", "--shard", "2/2")
    assert "FAILED: 1 of 5" in cli(tmp_path, 1, "merge", "shards", "--json", "merged.json")
    expected = statuses(tmp_path / "sound.json") | {relu(faults.WRONG): "fail"}
    assert statuses(tmp_path / "merged.json") == expected
    assert relu(faults.WRONG) in cli(tmp_path, 1, "diff", "sound.json", "merged.json")
    cli(tmp_path, 0, "diff", "merged.json", "sound.json", "--fail-on-bits")


def test_a_list_saved_on_windows_gives_canonical_ids_once_each(tmp_path):
    lines = [
        "# ours",
        "",
        f" {relu(5).upper()}  # small",
        "pool/max/forward/float16/1x1x4/window=2",
    ]
    (tmp_path / "ids.txt").write_bytes("\r\n".join([*lines, relu(5)]).encode("utf-8-sig"))
    pool = "pool/max/forward/float16/1x1x4/window=2/stride=2/padding=0"
    assert cli(tmp_path, 0, "list", "@ids.txt").split() == [relu(5), pool]

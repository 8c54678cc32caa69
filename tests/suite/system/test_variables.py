"""Runs record the variables that change what loads or is computed, and `diff` shows them."""

import baseline
import pytest
from installations import ROOT
from made_up_runs import invoke, result, run

from conformance import results_file
from conformance.cli.diff import command
from conformance.results.shards import merge
from conformance.system.environment import VARIABLES, describe_host


@pytest.fixture
def run_with(monkeypatch):
    def run_with(case=None, shard=None, **variables):
        with monkeypatch.context() as patch:
            for name in VARIABLES:
                patch.delenv(name, raising=False)
            for name, value in variables.items():
                patch.setenv(name, value)
            return run(case or result(), environment=describe_host(), shard=shard)

    return run_with


@pytest.fixture
def diff(tmp_path):
    def diff(*runs):
        paths = [tmp_path / f"{index}.json" for index in range(len(runs))]
        for one, path in zip(runs, paths, strict=True):
            results_file.save(one, path)
        return invoke(command, *paths)[1]

    return diff


def test_only_listed_variables_are_recorded(run_with):
    environment = run_with(CUDNN_TOKEN="hunter2", NVIDIA_TF32_OVERRIDE="0").environment
    assert environment["env.NVIDIA_TF32_OVERRIDE"] == "0" and "hunter2" not in str(environment)


def test_the_manual_lists_them_all():
    manual = (ROOT / "docs/report.md").read_text()
    assert [name for name in VARIABLES if f"`{name}`" not in manual] == []


def test_a_pair_shows_a_variable_that_one_run_had(run_with, diff):
    output = diff(run_with(CUDA_VISIBLE_DEVICES=""), run_with(NVIDIA_TF32_OVERRIDE="0"))
    assert "env.NVIDIA_TF32_OVERRIDE: (unset) -> 0\n" in output
    assert "env.CUDA_VISIBLE_DEVICES: (empty) -> (unset)\n" in output
    assert diff(run_with(), run_with()).startswith("Environment\n  the same\n")
    assert "\x1b" not in diff(run_with(), run_with(LD_PRELOAD="\x1b[2J"))


def test_an_old_file_is_not_taken_to_have_had_none(run_with, diff):
    old = run(result())
    assert "env.LD_PRELOAD: (not recorded) -> a.so" in diff(old, run_with(LD_PRELOAD="a.so"))
    assert "variables: (not recorded) -> recorded" in diff(old, run_with())
    assert "the same, but variables were not recorded" in diff(old, old)


def test_a_fleet_blames_a_variable_but_not_the_choice_of_gpu(run_with, diff):
    usual = [run_with(CUDA_VISIBLE_DEVICES=str(ordinal)) for ordinal in range(2)]
    output = diff(*usual, run_with(result("fail"), NVIDIA_TF32_OVERRIDE="0"))
    assert "with env.NVIDIA_TF32_OVERRIDE 0\n" in output and "CUDA_VISIBLE" not in output


def test_a_variable_of_one_shard_does_not_pass_for_the_whole_run(run_with, diff):
    first = run_with(result(id="a"), shard=(1, 2), NVIDIA_TF32_OVERRIDE="0")
    merged = merge([("1", first), ("2", run_with(result(id="b"), shard=(2, 2)))])
    output = diff(run_with(NVIDIA_TF32_OVERRIDE="0"), merged)
    assert "env.NVIDIA_TF32_OVERRIDE: 0 -> 0 (varies by shard)" in output


def test_the_baseline_tells_nothing_of_the_recording_machine(run_with):
    recorded = run_with(LD_LIBRARY_PATH="/home/me")
    recorded.environment |= {"cudnn_path": "/home/me", "library": "/home/me"}
    assert set(baseline.trim(recorded).environment) == {"python", "numpy", "platform", "suite"}

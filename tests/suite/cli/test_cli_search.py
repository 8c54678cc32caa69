"""`sweep` and `hunt`, on a sound target and on planted faults."""

import math
import re

from command_line import cli, repeat_words, results, statuses

from conformance.cases import ids


def test_a_sweep_covers_every_binade(tmp_path):
    dtypes = "--dtype", "float16", "--dtype", "bfloat16"
    out = cli(tmp_path, 0, "sweep", "relu", *dtypes, "--target", "numpy", "--json", "r.json")
    sweeps = results(tmp_path / "r.json")["sweeps"]
    assert [len(sweep["binades"]) for sweep in sweeps] == [64, 512]
    assert out.count("100.0000%") == 2


def test_a_sweep_finds_one_wrong_input_and_so_does_its_repeat_command(tmp_path):
    words = "sweep", "elu", "--coef", "0.5", "--dtype", "float16", "--target", "my_module"
    out = cli(tmp_path, 1, *words, TROUBLE="one wrong input")
    for text in out, cli(tmp_path, 1, *repeat_words(out), TROUBLE="one wrong input"):
        assert "FAIL sweep/elu/float16/coef=0.5" in text
        assert "expected 3.0, actual 0.5" in text


def test_the_same_seed_hunts_the_same_cases(tmp_path):
    def first_cases(seed):
        limits = "--seconds", 0.2, "--max-elements", 200, "--jobs", 1
        cli(tmp_path, 0, "hunt", "--target", "numpy", "--seed", seed, *limits, "--json", "r.json")
        return list(statuses(tmp_path / "r.json"))[:40]  # one batch goes out however slow it is

    cases = first_cases(5)
    assert len(cases) == 40
    assert first_cases(5) == cases
    assert first_cases(6) != cases


def test_hunt_shrinks_a_failure_to_its_boundary(tmp_path):
    words = "hunt", "activation", "--seconds", 2, "--max-elements", 5000, "--target", "my_module"
    out = cli(tmp_path, 1, *words, "--jobs", 1, TROUBLE="long rows")
    sizes = [math.prod(ids.parse(case).shape) for case in re.findall(r"^FAIL (\S+)", out, re.M)]
    assert min(sizes) == 9


def test_sweep_and_hunt_test_nothing_without_a_gpu(tmp_path):
    for command in "sweep", "hunt":
        assert "NOTHING TESTED on cudnn. There is no GPU" in cli(tmp_path, 3, command)

"""An operation with two outputs of different dtypes needs no edit to the shared code."""

from xml.etree import ElementTree

import pytest
from command_line import ROOT, cli, repeat_words, results

TOY = {
    "CUDNN_CONFORMANCE_OPERATIONS": "toy_operation",
    "PYTHONPATH": f"{ROOT}:{ROOT}/tests/support",
}
CASE = "peak/first/search/float32/9x99"


def test_it_runs_and_an_engine_leaves_its_inputs_alone(tmp_path):
    words = "run", "peak/*", f"{CASE}/engine=3", "--target", "numpy", "--json", "r.json"
    assert "CONFORMS: 9 passed on numpy." in cli(tmp_path, 0, *words, **TOY)
    digests = {case["id"]: case["digest"] for case in results(tmp_path / "r.json")["cases"]}
    assert digests[CASE] == digests[f"{CASE}/engine=3"]
    assert len(set(digests.values())) == 8


@pytest.mark.parametrize(
    ("trouble", "words"),
    [("forgets", "unwritten: 9 of 9 outputs in place"), ("strays", "stray-write: 1 guard")],
)
def test_its_second_output_is_guarded(tmp_path, trouble, words):
    assert words in cli(tmp_path, 1, "run", CASE, "--target", "numpy", TROUBLE=trouble, **TOY)


def test_an_exact_output_does_not_vouch_for_one_with_a_useless_bound(tmp_path):
    words = "run", "peak/*", "--target", "numpy", "--json", "r.json"
    cli(tmp_path, 3, *words, TROUBLE="wide bound", **TOY)
    assert {case["status"] for case in results(tmp_path / "r.json")["cases"]} == {"unsupported"}


def test_a_wrong_value_is_judged_and_reported(tmp_path):
    pytest.importorskip("matplotlib")
    run, faulty = ("run", "peak/*", "--target", "numpy", "--json"), TOY | {"TROUBLE": "three bits"}
    cli(tmp_path, 0, *run, "sound.json", **TOY)
    out = cli(tmp_path, 1, *run, "r.json", "--junit", "r.xml", "--html", "r.html", **faulty)
    assert "outputs in place" in out and "outputs in value" not in out
    assert out.endswith("FAILED: 4 of 8 on numpy.\n")
    assert len(ElementTree.parse(tmp_path / "r.xml").findall(".//failure")) == 4
    assert "peak/first/search" in (tmp_path / "r.html").read_text()
    # A release that lacks the operation can still compare its results.
    assert "4 cases in peak/first/search/*/9x99" in cli(tmp_path, 1, "diff", "sound.json", "r.json")


def test_a_hunt_shrinks_its_failure(tmp_path):
    """The fault ignores the data, so the end is the same however few cases there was time for."""
    words = "hunt", "peak", "--target", "numpy", "--seconds", 2, "--max-elements", 5000, "--jobs", 1
    words += "--seed", 3  # whose first case fails
    _, case_id, *_ = repeat_words(cli(tmp_path, 1, *words, TROUBLE="long rows", **TOY))
    assert case_id == "peak/first/search/float32/1x9"

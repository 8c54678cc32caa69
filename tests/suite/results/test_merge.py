from dataclasses import replace

import pytest
from made_up_runs import invoke, result, run, sweep

from conformance.cli.merge import command
from conformance.errors import UsageError
from conformance.results import OPENING, selection_digest
from conformance.results.shards import merge
from conformance.results_file import load, save

ALL = selection_digest(f"example/{index}" for index in (1, 2, 3))


def shard(index, *, count=3, status="pass", host="a", cudnn="9.0.0", **changes):
    case = result(status, f"example/{index}", message=f"message {index}")
    environment = {"host": host, "cudnn": cudnn, "device": 0}
    whole = run(case, environment=environment, shard=(index, count), selection=ALL, seconds=1.0)
    return f"{index}.json", replace(whole, **changes)


def test_shards_in_any_order_become_the_whole_run():
    shards = [shard(1), shard(2, status="known:x", sweeps=[sweep()]), shard(3)]
    assert merge(shards[::-1]) == run(
        *(part.cases[0] for _, part in shards),
        environment=shards[0][1].environment,
        sweeps=[sweep()],
        selection=ALL,
        seconds=3.0,
    )


def test_each_result_can_be_traced_to_its_host():
    merged = merge([shard(3, host="b"), shard(1), shard(2)])
    assert [case.id for case in merged.cases] == ["example/1", "example/2", "example/3"]
    assert merged.environment == {
        "host": "a, b",
        "cudnn": "9.0.0",
        "device": 0,
        "shard.1.cases": 1,
        "shard.2.cases": 1,
        "shard.3.cases": 1,
        "shard.1.host": "a",
        "shard.2.host": "a",
        "shard.3.host": "b",
    }


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ([], "missing shards: 3, of 3"),
        ([shard(3), shard(2)], "both shard 2/3"),
        ([shard(3, shard=None)], "3.json is not a shard"),
        ([shard(3, count=4)], "number of shards"),
        ([shard(3, selection="other")], "selection"),
        ([shard(3, target="numpy")], "target"),
        ([shard(3, strict=True)], "--strict"),
        ([shard(3, cudnn="9.1.0")], "cuDNN version"),
        ([shard(3, cases=[result(id="example/1")])], "1.json and 3.json both hold example/1"),
    ],
)
def test_anything_but_the_shards_of_one_run_is_refused(last, cause):
    with pytest.raises(UsageError, match=cause):
        merge([shard(1), shard(2), *last])


def test_a_long_list_of_missing_shards_is_cut():
    with pytest.raises(UsageError, match="20, 21 and 999,999,979 more"):
        merge([shard(1, count=10**9)])


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({}, 0, "CONFORMS: 3 passed"),
        ({"status": "fail", "host": "b"}, 1, "3.json, b GPU 0: FAILED"),
        ({"status": "known:swish-nan"}, 0, "NOTHING NEW: 2 of 3 passed"),
        ({"cases": [result("unsupported", "example/3", not_run=True)]}, 3, "INCOMPLETE: 2 passed"),
        ({"complete": False}, 3, "INTERRUPTED after 3"),
        ({"cases": [], "cudnn": None, "untested": "No GPU."}, 3, "No GPU."),
    ],
)
def test_the_command_exits_as_the_whole_run_would(tmp_path, changes, code, words):
    for name, part in shard(1), shard(2), shard(3, **changes):
        save(part, tmp_path / name)
    actual, output = invoke(command, tmp_path, "--json", tmp_path / "all.json")
    assert actual == load(tmp_path / "all.json").verdict()[0] == code
    assert words in output


def test_a_shard_is_never_overwritten(tmp_path):
    name, part = shard(1, count=1)
    save(part, tmp_path / name)
    with pytest.raises(UsageError, match="one of the files to merge"):
        invoke(command, tmp_path, "--json", tmp_path / name)
    assert load(tmp_path / name) == part


def test_one_whole_run_becomes_a_report(tmp_path):
    save(run(result("fail")), tmp_path / "a.json")
    assert invoke(command, tmp_path / "a.json", "--junit", tmp_path / "a.xml")[0] == 1
    assert "<failure" in (tmp_path / "a.xml").read_text()


def test_shards_that_have_lost_a_case_are_refused():
    with pytest.raises(UsageError, match="exactly the cases"):
        merge([shard(1), shard(2), shard(3, cases=[])])


def test_shards_that_could_not_start_fail_and_leave_the_others_whole():
    broken = {"cases": [result("fail", OPENING, message="truncated")], "untested": "Not opened."}
    merged = merge([shard(1), shard(2, **broken), shard(3, **broken)])
    assert [case.id for case in merged.cases] == ["example/1", OPENING]
    assert merged.cases[1].message == "2.json: truncated\n3.json: truncated"
    assert merged.verdict()[0] == 1

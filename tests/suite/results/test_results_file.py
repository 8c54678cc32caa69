import copy
import gzip
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_runs import HOSTILE, result, run

from conformance import results_file
from conformance.errors import UsageError
from conformance.results import STATUSES, Binade, Result, Run, Sweep
from conformance.results_file import load, save

# Users keep such files for years. Never edit this one; a new format gets a new file beside it.
FROZEN = Path(__file__).parents[2] / "data" / "results_format_1.json"
MINIMAL = {"format": 1, "environment": {}, "target": "t", "cases": [{"id": "a", "status": "pass"}]}

texts = st.sampled_from(["", "a", "é\n", HOSTILE, '{"id":', "inf", "NaN"])
numbers = st.floats()
results = st.builds(
    Result,
    texts,
    st.sampled_from(STATUSES),
    st.none() | numbers,
    st.none() | texts,
    st.lists(texts, max_size=2).map(tuple),
    texts,
    st.booleans(),
)
binades = st.builds(Binade, numbers, numbers, numbers, numbers, texts)
sweeps = st.builds(Sweep, st.just(result(id="sweep/a/b")), st.floats(0, 1), st.lists(binades))
runs = st.builds(
    Run,
    texts,
    st.dictionaries(texts, st.none() | st.integers() | texts),
    st.lists(results, unique_by=lambda r: r.id),
    st.lists(sweeps, max_size=1),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, (1, 1), (2, 3)]),
    texts,
    texts,
    st.floats(0, 1e6),
)


def test_a_format_1_file_opens_whole():
    binades = [
        Binade(-0.0, 0.0, -0.0, 0.0, "a"),
        Binade(1.0, 0.75, 1.5, 1.0, "b"),
        Binade(-math.inf, 0.0, math.nan, math.inf, "c"),
    ]
    pool = "pool/max/forward/float16/1x2x5x5/window=3x3"
    expected = Run(
        "made-up",
        {"host": "made-up", "device": 1, "gpu_memory": 1.5, "driver": None},
        [
            Result("example/sigmoid", "pass", 0.5, "00ff"),
            Result(pool, "known", math.inf, "01fe", ("first", "second"), "two\nlines, é"),
            Result(
                "softmax/log/forward/bfloat16/4x10x1x1/axis=1", "fail", 2.0**24, message="wrong"
            ),
            Result("host/version", "crash", message="SIGFPE"),
            Result("refusal/identity", "unsupported"),
        ],
        [Sweep(Result("sweep/elu/float16/coef=1", "pass", 0.75, "02fd"), 0.875, binades)],
        complete=False,
        strict=True,
        shard=(2, 3),
        selection="5e1ec7ed",
        untested="One case needs more memory.",
        seconds=1.25,
    )
    assert repr(load(FROZEN)) == repr(expected)  # repr tells -0.0 from 0.0, and equates NaNs


@settings(max_examples=50, derandomize=True, deadline=None)
@given(runs)
def test_any_run_survives_as_strict_json(tmp_path_factory, original):
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    save(original, path)
    json.loads(path.read_bytes(), parse_constant=pytest.fail)
    assert repr(load(path)) == repr(original)


def test_gz_means_gzip(tmp_path):
    original = run(result(error=np.float32(0.25)))
    save(original, tmp_path / "a.json.gz")
    assert json.loads(gzip.decompress((tmp_path / "a.json.gz").read_bytes()))["format"] == 1
    assert load(tmp_path / "a.json.gz") == original


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_minimal_file_loads_and_unknown_keys_are_ignored(tmp_path, encoding):
    (tmp_path / "a").write_text(json.dumps(MINIMAL | {"later": 1}, indent=2), encoding)
    assert load(tmp_path / "a") == Run("t", {}, [Result("a", "pass")])


def changed(**keys):
    return json.dumps(MINIMAL | keys).encode()


REFUSALS = [
    ("empty.json", b"", "truncated"),
    ("cut.json", FROZEN.read_bytes()[:300], "truncated"),
    ("cut.json.gz", gzip.compress(changed())[:-9], "truncated"),
    ("plain.json.gz", changed(), "Not a gzipped file"),
    ("packed.json", gzip.compress(changed()), "not JSON"),
    ("deep.json", b"[" * 100_000, "not JSON"),
    ("junit.xml", b"<testsuites/>", "not JSON"),
    ("list.json", b"[1]", "not a results file"),
    ("foreign.json", b'{"format": 1}', "not a results file"),
    ("true.json", changed(format=True), "not a results file"),
    ("newer.json", b'{"format": 2}', "format 2.*upgrade"),
    ("token.json", changed(seconds=math.inf), 'Infinity must be written "inf"'),
    ("huge.json", changed(seconds=10**400), "too large"),
    ("status.json", changed(cases=[{"id": "a", "status": "PASS"}]), "a: status must be"),
    ("twice.json", changed(cases=MINIMAL["cases"] * 2), "a appears more than once"),
    ("complete.json", changed(complete="false"), "complete must be true or false"),
    ("shard.json", changed(shard=[0, 2]), "shard must be"),
]


@pytest.mark.parametrize(("name", "data", "cause"), REFUSALS, ids=[row[0] for row in REFUSALS])
def test_a_bad_file_is_refused_by_name(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        load(tmp_path / name)


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(results_file, "MAX_BYTES", 2**20)
    (tmp_path / "a.gz").write_bytes(gzip.compress(changed(untested=" " * 2**20)))
    with pytest.raises(UsageError, match="too large"):
        load(tmp_path / "a.gz")


def places(node, path=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*path, key)
        if isinstance(child, dict | list) and key != "environment":
            yield from places(child, (*path, key))


def test_a_value_of_the_wrong_type_is_refused_wherever_it_stands(tmp_path):
    document = json.loads(FROZEN.read_text())
    for *parents, key in places(document):
        broken = node = copy.deepcopy(document)
        for parent in parents:
            node = node[parent]
        node[key] = [[]]
        (tmp_path / "a.json").write_text(json.dumps(broken))
        with pytest.raises(UsageError, match=r"a\.json"):
            load(tmp_path / "a.json")

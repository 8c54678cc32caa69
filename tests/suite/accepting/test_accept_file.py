"""`--accept` and `--draft-accept`: the file, the commands, and the reports."""

import dataclasses
import json
from xml.etree import ElementTree

import pytest
from command_line import ROOT, cli, finish, repeat_words, results, start
from made_up_runs import HOSTILE, invoke, result, run

from conformance import results_file
from conformance.accepting import entries
from conformance.cli import diff
from conformance.errors import UsageError
from conformance.reports import console, junit
from conformance.results import Acceptance, Deviation
from conformance.results.shards import merge

ENTRY = '[[accept]]\ncases = "*/gelu/*"\nabsolute = 1e-6\nreason = "the tail"\n'
TAIL = Acceptance("*/gelu/*", "absolute", 1e-6, "the tail")
GELU = "activation/gelu/forward/float32/"


@pytest.mark.parametrize(
    "text",
    [
        ENTRY,
        "\ufeff" + ENTRY,
        ENTRY.replace("\n", "\r\n"),
        ENTRY.replace("*/gelu", " */GELU"),
        ENTRY.replace("the tail", r"the\ntail"),
        ENTRY * 2,
    ],
)
def test_spellings_of_one_file(tmp_path, text):
    (path := tmp_path / "a.toml").write_bytes(text.encode())
    assert entries.read(path) == (TAIL,)


BAD = {
    "entry 2: 'note' is not one of": ENTRY * 2 + "note = 1",
    "needs the key reason.*reasn": ENTRY.replace("reason", "reasn"),
    "reason must be some text": ENTRY.replace("the tail", " "),
    "cases must be some text": ENTRY.replace('"*/gelu/*"', '["*"]'),
    "exactly one limit.*'ulps'": ENTRY + "ulps = 4",
    "exactly one limit.*'ulp'": ENTRY.replace("absolute", "ulp"),
    **{
        f"above 0, not {shown}": ENTRY.replace("1e-6", limit)
        for limit, shown in [
            *((limit, limit) for limit in ("-1", "0", "nan", "inf", "'1'")),
            ("true", "True"),
            ("9" * 400, "999"),
        ]
    },
    "unknown key 'except'": ENTRY.replace("accept", "except"),
    r"begins with the line \[\[accept": ENTRY.replace("[[accept]]", "[accept]"),
    "must be a table": "accept = [1]",
    "not TOML.*line 3": ENTRY.replace("1e-6", "0,5"),
    "not TOML": "accept = " + "[" * 9999,
    "larger than 1 MiB": ENTRY + "#" * 2**20,
    "as UTF-8": ENTRY.encode("utf-16"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, cause):
    text = BAD[cause]
    (path := tmp_path / "a.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(UsageError, match=cause):
        entries.read(path)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--accept absent.toml --target numpy", "cannot read absent.toml"),
        ("--accept a.toml", "has known defects"),
        ("--accept a.toml --json a.toml --target numpy", "would be overwritten"),
        ("--draft-accept a.toml --target numpy", "never replaces"),
        ("--draft-accept b.toml --json b.toml --target numpy", "two outputs"),
    ],
)
def test_wrong_usage_runs_nothing_and_keeps_the_file(tmp_path, words, cause):
    (tmp_path / "a.toml").write_text(ENTRY)
    out, error = finish(start(tmp_path, "run", GELU + "9", *words.split()), 2)
    assert not out and cause in error
    assert (tmp_path / "a.toml").read_text() == ENTRY


def test_a_textbook_gelu_passes_with_its_draft_but_for_its_nan(tmp_path):
    (tmp_path / "gelu.py").write_text((ROOT / "tests/support/textbook_gelu.py").read_text())
    tails = [GELU + "999", GELU + "999/data=tails", GELU + "999/data=positive"]
    everything = "run", *tails, GELU + "999/data=special", "--target", "gelu"
    out = cli(tmp_path, 1, *everything, "--draft-accept", "a.toml")
    assert "accepts 2 cases. No limit can excuse 1 other failure." in out
    out = cli(tmp_path, 1, *everything, "--accept", "a.toml")
    assert "FAILED: 1 of 4" in out and repeat_words(out)[-2:] == ["--accept", "a.toml"]
    with (tmp_path / "a.toml").open("a") as file:
        file.write(ENTRY.replace("gelu", "relu"))
    out = cli(tmp_path, 0, "run", *tails, "--target", "gelu", "--accept", "a.toml")
    assert "Excused nothing: 1e-06 absolute for */relu/*: the tail" in out
    assert out.splitlines()[-1] == (
        "DEVIATIONS ACCEPTED: 1 of 3 passed on gelu. Accepted 2 cases beyond the suite's bounds. "
        "1 limit of --accept excused nothing."
    )


def test_a_sweep_passes_with_its_draft(tmp_path):
    words = "sweep", "relu", "--dtype", "float16", "--target", "my_module"
    trouble = {"TROUBLE": "one wrong input"}
    cli(tmp_path, 1, *words, "--draft-accept", "a.toml", **trouble)
    out = cli(tmp_path, 0, *words, "--accept", "a.toml", "--json", "r.json", **trouble)
    assert "DEVIATIONS ACCEPTED" in out
    (found,) = results(tmp_path / "r.json")["sweeps"]
    assert (found["deviation"][0], found["accepted"]["absolute"]) == (2.5, 2.8)


def accepting(entry=TAIL, error=99.0, **fields):
    case = result("accepted", GELU + "9", error, accepted_by=entry, deviation=Deviation(1e-7, 99))
    return run(case, acceptances=(entry,), **fields)


def test_a_results_file_keeps_it_and_shows_older_readers_a_failure(tmp_path):
    results_file.save(accepting(), path := tmp_path / "r.json")
    assert results_file.load(path) == accepting()
    assert json.loads(path.read_text())["cases"][0]["status"] == "fail"


def test_reports_show_it_and_keep_its_text_as_text(tmp_path, capsys):
    hostile = accepting(Acceptance(HOSTILE, "ulps", 100, HOSTILE))
    console.show(hostile)
    out = capsys.readouterr().out
    assert "Accepted, 1 case: 100 ULP" in out and "\x1b" not in out and "CONFORMS" not in out
    junit.save(hostile, path := tmp_path / "r.xml")
    (skipped,) = ElementTree.parse(path).iter("skipped")
    assert skipped.get("type") == "accepted" and "<script>" in skipped.get("message")
    pytest.importorskip("jinja2")
    from conformance.reports.html import render

    page = render(hostile)
    assert "1 of 1 accepted" in page and 'class="reservations"' in page
    assert "Accepted, 1 case: 100 ULP for &lt;script" in page and "<script" not in page


@pytest.mark.parametrize(
    ("runs", "code", "words"),
    [
        ([run(result("pass", GELU + "9")), accepting()], 1, "pass -> accepted"),
        ([run(result("fail", GELU + "9")), accepting()], 0, "fail -> accepted"),
        ([accepting(), run(result("fail", GELU + "9"))], 1, "accepted -> fail"),
        ([accepting(), accepting(error=999.0)], 1, "99 -> 999 ULP"),
        ([accepting(), accepting()], 0, "Still accepted: 1"),
        ([accepting()] * 3, 0, "The majority has 1 accepted deviation."),
    ],
)
def test_diff(tmp_path, runs, code, words):
    paths = [tmp_path / f"{number}.json" for number in range(len(runs))]
    for one, path in zip(runs, paths, strict=True):
        results_file.save(one, path)
    found, out = invoke(diff.command, *paths)
    assert found == code and words in out


def test_shards_share_their_entries():
    first, second = accepting(shard=(1, 2)), run(result(), shard=(2, 2), acceptances=(TAIL,))
    assert "excused nothing" in second.verdict()[1]
    assert "excused nothing" not in merge([("a", first), ("b", second)]).verdict()[1]
    with pytest.raises(UsageError, match="--accept"):
        merge([("a", first), ("b", dataclasses.replace(second, acceptances=()))])

"""Logs as they really come: in pieces, mixed with other text, cut off, or spoilt."""

import gzip
import random
import re
import tracemalloc

import pytest
from api_logs import FOLDER, SMALL, calls_in, execution, log, marked
from command_line import cli, finish, start

from conformance.audit import calls as gathering
from conformance.audit import records
from conformance.cases import ids


def summary(data, **more):
    return sorted((call.id, call.count, call.engines) for call in calls_in(data, **more))


@pytest.mark.parametrize(
    "changed",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"  \n\n"),
        lambda data: b"\xef\xbb\xbf" + data.strip(),
        lambda data: data.replace(b"\n", b"\n[rank0]: "),
        lambda data: data.replace(b";\n", b";\nloss \xff\x00 0.25\n"),
    ],
)
def test_the_form_of_the_text_changes_nothing(changed):
    for name in "dilated", "gpt2":
        assert summary(changed(log(name))) == summary(log(name))


@pytest.mark.parametrize("piece", [1, 7, 4096])
def test_nor_do_the_pieces_in_which_it_comes(piece):
    assert summary(log("dilated"), piece=piece) == summary(log("dilated"))


def test_a_call_that_is_cut_off_is_named_and_the_earlier_ones_stay():
    whole = execution()
    for end in range(whole.index(b"called:") + 7, whole.index(b"Thread=1;") + 8, 97):
        found = {call.id.split("/")[0]: call.reason for call in calls_in(whole + whole[:end])}
        assert found == {"convolution": "", "unchecked": "its record is cut off"}


def test_a_call_with_no_status_counts_since_it_may_have_killed_the_program():
    assert summary(execution().rpartition(b"I! CuDNN")[0]) == [(SMALL, 1, ["0,default"])]


@pytest.mark.parametrize(("status", "engines"), [(3000, "2"), (2000, "2"), (5000, "12")])
def test_only_a_refused_launch_does_not_count(status, engines):
    (call,) = calls_in(execution(1, status=status) + execution(2))
    assert call.engines == [f"{number},default" for number in engines]


def test_text_within_a_line_is_not_guessed_at():
    (call,) = calls_in(execution().replace(b"val=[2,8,", b"val=[2,8,loss 0.5\n", 1))
    assert call.reason == "other text has got into its record"


@pytest.mark.parametrize(
    ("runs", "used", "trials"),
    [
        ([(1, 1), (2, 1)], "12", ""),
        ([(1, 1), (2, 1), (3, 1), (2, 1)], "2", "13"),
        ([(1, 1), (2, 1), (3, 1), (1, 2)], "1", "123"),
        ([(1, 1), (2, 2), (3, 3)], "123", ""),
        ([(1, 1)] * 9 + [(2, 1), (3, 1)], "13", "2"),
    ],
)
def test_trials_are_three_engines_in_a_row_on_one_thread(runs, used, trials):
    (call,) = calls_in(b"".join(execution(engine, thread=thread) for engine, thread in runs))
    assert "".join(sorted(name[0] for name in call.engines)) == used
    assert "".join(sorted(name[0] for name in call.trials)) == trials
    assert call.count + call.trials.total() == len(runs)


def test_each_process_has_its_own_winner():
    (call,) = calls_in(b"".join(map(execution, (1, 2, 3))) + execution(1, process=2))
    assert sorted(call.engines) == ["1,default", "3,default"]


def test_a_call_whose_first_line_is_spoilt_is_known_by_its_status():
    calls = calls_in(execution() + execution(7).replace(b"I! CuDNN", b"I! Culoss\nDNN", 1))
    assert sorted(call.reason for call in calls) == ["", "the log has only its status"]


def test_calls_past_the_limit_are_counted_as_unchecked(monkeypatch):
    monkeypatch.setattr(gathering, "MOST_CALLS", 1)
    first, rest = calls_in(log("gpt2"))
    assert (first.count, rest.count, rest.reason) == (8, 8, "over 1 distinct calls came first")


@pytest.mark.parametrize("piece", [execution(), b"x" * 9999, execution()[:3000] + b"i! " * 9999])
def test_memory_does_not_grow_with_the_log(piece):
    gatherer, splitter = gathering.Gatherer(), records.Splitter()
    gatherer.add_all(splitter.feed(execution() * 2 + execution()[:200]))
    tracemalloc.start()
    for _ in range(400):
        gatherer.add_all(splitter.feed(piece * 10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * records.LONGEST_RECORD


def spoilt(chance, data):
    lines = data.split(b"\n")
    for _ in range(chance.choice([1, 1, 3, 20])):
        at = chance.randrange(len(lines))
        line, cut = lines[at], chance.randrange(len(lines[at]) + 1)
        number = chance.choice([b"0", b"-1", b"99999999999", b"1e400", b"nan", b"", b"[]"])
        lines[at] = chance.choice(
            [
                b"",
                line + b"\n" + line,
                line[:cut],
                line[:cut] + chance.randbytes(3) + line[cut:],
                line.replace(b"    ", b"", 1),
                line[:cut] + line[cut:].replace(b"%d" % chance.randrange(10), number, 1),
            ]
        )
    return b"\n".join(lines)


def test_a_spoilt_record_gives_a_valid_id_or_a_reason():
    chance, outcomes = random.Random(0), set()
    computing = rb"function cudnn(BackendExecute|[A-Za-z]+ward\w*(Ex|Data|Filter)?)"
    for part in marked("9.19").values():
        kept = [r for r in part.split(b"\n\n") if re.search(computing, r[:120])]
        for _ in range(12):
            for call in calls_in(spoilt(chance, b"\n\n".join(kept))):
                outcomes.add(bool(call.reason))
                assert call.reason or ids.parse(call.id).id == call.id
    assert outcomes == {False, True}


def test_list_reads_plain_and_packed_logs_with_no_gpu(tmp_path):
    (tmp_path / "a.log").write_bytes(log("dilated"))
    (tmp_path / "b.GZ").write_bytes(gzip.compress(log("dilated")))
    names = "a.log", "b.GZ", FOLDER / "dilated.log.xz"
    (out,) = {cli(tmp_path, 0, "audit", "--log", name, "--list") for name in names}
    assert out.splitlines() == [call.id for call in calls_in(log("dilated"))]


def test_a_cut_end_is_remarked_on(tmp_path):
    (tmp_path / "cut.log").write_bytes(execution() + log("dilated")[:90])
    out, err = finish(start(tmp_path, "audit", "--log", "cut.log", "--list"), 0)
    assert out == f"{SMALL}\n" and "cut.log is cut off" in err


def test_list_names_what_it_lacks_on_standard_error(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(log("pytorch"))[:-2000])
    out, err = finish(start(tmp_path, "audit", "--log", "cut.gz", "--list"), 3)
    assert all(map(ids.is_case, out.splitlines())) and out
    assert "No id for cudnnRNNForward (1 call)" in err and "cut.gz is cut off" in err


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("notes.txt", b"hello\n", "notes.txt is not a cuDNN API log"),
        ("empty.log", b"", "empty.log is not a cuDNN API log"),
        ("bad.xz", b"hello" * 9, "cannot read bad.xz"),
        ("gone.log", None, "cannot read gone.log: No such file"),
    ],
)
def test_a_file_that_is_no_log_is_refused_by_name(tmp_path, name, content, text):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert text in finish(start(tmp_path, "audit", "--log", name), 2)[1]

"""Running a program. These write records where cuDNN would, but for one that calls cuDNN."""

import os
import shutil
import signal
import sys

import psutil
import pytest
from api_logs import SMALL, WRITER, execution
from command_line import cli, finish, has_ended, results, start, wait_until
from installations import MAIN, installed_wheel

from conformance.audit import live
from conformance.audit import program as running
from conformance.audit.calls import Gatherer

FOREVER = "Path('pid').write_text(str(os.getpid())); Path('ready').touch(); time.sleep(100)"


@pytest.fixture
def program(tmp_path):
    (tmp_path / "record").write_bytes(execution())

    def words(rest=""):
        (tmp_path / "program.py").write_text(WRITER + rest)
        return sys.executable, "program.py"

    return words


def test_its_output_passes_through_and_its_arguments_stay_its_own(tmp_path, program):
    words = program("print(sys.argv[1:], os.environ.get('OPENBLAS_NUM_THREADS')); 1 / 0")
    environment = {k: v for k, v in os.environ.items() if k == "OPENBLAS_NUM_THREADS"}
    out, err = finish(start(tmp_path, "audit", "--json", "r.json", "--", *words, "--list", "$a"), 3)
    assert f"['--list', '$a'] {environment.get('OPENBLAS_NUM_THREADS')}\n" in out
    assert "ZeroDivisionError" in err and "The program itself exited with status 1" in out
    assert "INCOMPLETE: 0 of 1 call checked" in out and "$a" not in str(
        results(tmp_path / "r.json")
    )


def test_with_list_only_ids_reach_standard_output(tmp_path, program):
    assert cli(tmp_path, 0, "audit", "--list", "--", *program("print('step')")) == f"{SMALL}\n"


def test_every_rank_counts_even_one_that_outlives_the_launcher(tmp_path, program):
    python, name = program("time.sleep(0.5); log.write(Path('record').read_bytes())")
    script = f"{python} {name} & {python} {name} & {python} {name} & sleep 0.4"
    out = cli(tmp_path, 3, "audit", "--", "sh", "-c", script)
    assert "0 of 6 calls checked (1 distinct)" in out


def test_a_rank_that_starts_late_or_is_forked_counts(tmp_path, program):
    forked = "os.fork() or (time.sleep(0.3), log.write(Path('record').read_bytes()))"
    script = f"(sleep 0.5; {' '.join(program(forked))}) &"
    assert "0 of 2 calls checked" in cli(tmp_path, 3, "audit", "sh", "-c", script)


def test_seconds_do_not_hide_a_launchers_failure(tmp_path, program):
    script = f"{' '.join(program(FOREVER))} & sleep 0.2; exit 7"
    process = start(tmp_path, "audit", "--list", "--seconds", 1, "--", "sh", "-c", script)
    assert "exited with status 7" in finish(process, 3)[1]


def test_a_process_that_lingers_is_left_running_and_named(monkeypatch):
    monkeypatch.setattr(running, "STRAGGLER_SECONDS", 0.1)
    (gap,) = running.run(["sh", "-c", "sleep 2 &"], Gatherer(), None, 2).gaps
    assert gap.startswith("It left 1 other program running")


def test_a_program_with_no_call_is_nothing_tested(tmp_path):
    assert "NOTHING TESTED" in cli(tmp_path, 3, "audit", "--", "true")


@pytest.mark.parametrize("how", ["seconds", "ctrl-c"])
def test_a_long_run_is_ended_with_its_children_and_the_audit_goes_on(tmp_path, program, how):
    limit = ["--seconds", 1.5] * (how == "seconds")
    script = f"{' '.join(program(FOREVER))}; true"
    process = start(tmp_path, "audit", "--list", *limit, "--", "sh", "-c", script)
    wait_until((tmp_path / "ready").exists)
    child = psutil.Process(int((tmp_path / "pid").read_text()))
    if not limit:
        process.send_signal(signal.SIGINT)
    assert finish(process, 0)[0] == f"{SMALL}\n" and has_ended(child)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ([], "takes one of"),
        (["--log", "record", "--", "true"], "takes one of"),
        (["--log", "record", "--seconds", "1"], "needs a program"),
        (["--log", "record", "--errata", "record"], "would be overwritten"),
        (["--errata", "record", "--", "touch", "ran"], "no file of errata rules"),
        (["--list", "--json", "a.json", "--", "true"], "writes no file"),
        (["--errata", "no/such/folder", "--", "touch", "ran"], "cannot write"),
        (["--", "./no-such-program"], "cannot run ./no-such-program: No such file"),
    ],
)
def test_wrong_usage_is_refused_before_anything_runs(tmp_path, program, words, text):
    assert text in finish(start(tmp_path, "audit", *words), 2)[1]
    assert not (tmp_path / "ran").exists()


def test_what_was_read_takes_no_disk(tmp_path):
    follower, data = live.Follower(tmp_path, gatherer := Gatherer()), execution() * 1000
    with (tmp_path / str(os.getpid())).open("wb", 0) as file:
        for _ in range(5):
            file.write(data)
            follower.catch_up()
        assert os.fstat(file.fileno()).st_blocks * 512 < len(data) / 10
    follower.close()
    assert [call.count for call in gatherer.calls()] == [5000] and not list(tmp_path.iterdir())


def test_a_writer_that_outruns_the_reader_waits_and_then_goes_on(tmp_path, program, monkeypatch):
    (folder := tmp_path / "logs").mkdir()
    follower, states = live.Follower(folder, gatherer := Gatherer()), []
    writer = psutil.Popen(program(FOREVER), cwd=tmp_path, env=os.environ | follower.variables)
    try:
        wait_until((tmp_path / "ready").exists)
        monkeypatch.setattr(live, "MOST_BACKLOG", 0)

        def look(records):
            wait_until(lambda: writer.status() == psutil.STATUS_STOPPED)
            states.append("stopped")

        monkeypatch.setattr(gatherer, "add_all", look)
        follower.catch_up()
        wait_until(lambda: writer.status() != psutil.STATUS_STOPPED)
        assert states == ["stopped"]
    finally:
        writer.kill()
        writer.wait()


def test_the_real_librarys_log_and_path_are_found(tmp_path):
    code = (
        "import time, cudnn_ctypes as c; "
        "c.raw.undeclared('cudnnScaleTensor')(None, None, None, None); time.sleep(0.3)"
    )
    out = cli(tmp_path, 3, "audit", "--json", "r.json", "--", sys.executable, "-c", code)
    assert "NOT CHECKED cudnnScaleTensor (1 call)" in out
    assert "libcudnn.so" in results(tmp_path / "r.json")["environment"]["library"]


def test_a_library_that_is_loaded_after_the_log_has_opened_is_found(tmp_path):
    shutil.copy(installed_wheel().folder / MAIN, late := tmp_path / MAIN)
    code = WRITER.replace("log.write", f"time.sleep(0.3); ctypes.CDLL('{late}'); log.write")
    code = code.replace('"record"', f"'{tmp_path}/record'")
    (tmp_path / "record").write_bytes(execution())
    words = sys.executable, "-c", f"import ctypes{code}time.sleep(0.3)"
    assert running.run(words, Gatherer(), None, output=1).libraries["cudnn"] == [late]

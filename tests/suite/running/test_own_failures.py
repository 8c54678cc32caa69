"""When the machine or the suite fails, the exit code is 3, and the target is not blamed."""

import os
import shutil
import signal
import sys

import faulty_target as faults
import psutil
import pytest
from command_line import cli, finish, relu, results, start, statuses, wait_until
from made_up_runs import POOL, invoke, result, run

from conformance import results_file, targets
from conformance.cases import catalog
from conformance.cli import diff, main
from conformance.running import runner, session
from conformance.system import limits
from cudnn_ctypes import DeviceError

OPTIONS = "--target", "my_module", "--jobs", 1, "--json", "r.json"
LARGE = relu(2**25)


def paused(folder, *words, **variables):
    """Start a run, and return while its second case waits for the file `waiting` to go."""
    process = start(folder, "run", relu(5), relu(faults.WAITS), *words, *OPTIONS, **variables)
    wait_until((folder / "waiting").exists)
    return process


@pytest.mark.parametrize(
    ("are_named", "other", "code"), [(True, 5, 3), (True, faults.WRONG, 1), (False, 5, 0)]
)
def test_a_large_case_that_does_not_fit(monkeypatch, are_named, other, code):
    monkeypatch.setattr(limits, "available_memory", lambda: 2**30)
    with session.opened(session.Setup("faulty_target"), 1) as opened:
        runner.run_cases(opened, catalog.select([relu(other), LARGE]), 60, int, are_named)
    assert opened.run.cases[1].status == "unsupported"
    assert opened.run.verdict()[0] == code
    assert "of memory" in opened.run.verdict()[1]


def test_a_case_is_tried_again_once_the_other_workers_are_gone(monkeypatch):
    with session.opened(session.Setup("numpy", jobs=2), 2) as opened:
        monkeypatch.setattr(limits, "available_memory", iter([0, 2**40]).__next__)
        runner.run_cases(opened, {relu(5): 2**25}, 60, int)
    assert opened.run.verdict() == (0, "CONFORMS: 1 passed on numpy.")


@pytest.mark.parametrize(
    "words",
    [
        ("run", relu(5), "activation/tanh/forward/float32/5"),
        ("sweep", "relu", "tanh", "--dtype", "float16"),
        ("hunt", "activation", "--max-elements", 50, "--seed", 1, "--seconds", 0.2),
    ],
    ids=lambda words: words[0],
)
def test_running_out_of_memory_while_judging(tmp_path, words):
    (tmp_path / "tight.py").write_text(
        "from conformance.judging.judge import Tally\n"
        "from conformance.targets.numpy import activation\n"
        "def start(self, case, *rest, real=Tally.__init__):\n"
        "    if case.mode == 'tanh':\n"
        "        raise MemoryError('Unable to allocate 9 GiB')\n"
        "    real(self, case, *rest)\n"
        "Tally.__init__ = start\n"
    )
    out = cli(tmp_path, 3, *words, "--target", "tight", "--jobs", 1, "--json", "r.json")
    verdict = out.splitlines()[-1]
    assert verdict.startswith("INCOMPLETE: ")
    assert "could not run: out of memory: Unable to allocate 9 GiB." in verdict
    assert results_file.load(tmp_path / "r.json").verdict() == (3, verdict)


def test_diff_takes_a_case_that_could_not_run_for_a_doubt(tmp_path):
    missed = result("unsupported", POOL, not_run=True)
    results_file.save(run(result(), result(id=POOL)), tmp_path / "a")
    for other, expected in (result(), 3), (result("fail"), 1):
        results_file.save(run(other, missed), tmp_path / "b")
        code, output = invoke(diff.command, tmp_path / "a", tmp_path / "b")
        assert code == expected
        assert "1 case could not run" in output


def test_a_fleet_does_not_disagree_on_a_case_that_could_not_run(tmp_path):
    missed = result("unsupported", POOL, not_run=True)
    for name, second in zip("abc", (result(id=POOL), missed, result(id=POOL)), strict=True):
        results_file.save(run(result(), second), tmp_path / f"{name}.json")
    code, output = invoke(diff.command, tmp_path)
    assert (code, "1 case could not run everywhere" in output) == (3, True)


def test_a_gpu_that_is_full_or_taken_is_no_broken_installation(monkeypatch):
    def load(status):
        raise DeviceError(f"cuDevicePrimaryCtxRetain returned CUDA_ERROR_{status}")

    monkeypatch.setattr(targets, "load", load)
    with pytest.raises(MemoryError):
        session._try_to_open(session.Setup("OUT_OF_MEMORY"))
    assert not session._try_to_open(session.Setup("DEVICE_UNAVAILABLE")).is_broken
    assert session._try_to_open(session.Setup("UNKNOWN")).is_broken


def test_new_workers_start_after_the_temporary_folder_is_removed(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    process = paused(tmp_path, relu(faults.EXITS), relu(6), TMPDIR=str(temporary))
    shutil.rmtree(temporary)
    (tmp_path / "waiting").unlink()
    finish(process, 1)
    assert list(statuses(tmp_path / "r.json").values()) == ["pass", "pass", "crash", "pass"]


def test_a_full_disk_costs_only_the_files_on_it(tmp_path):
    no_room = "sh", "-c", 'ulimit -f 0; exec "$@"', "sh"
    words = "run", relu(5), *OPTIONS, "--junit", "/dev/stdout"
    out, err = finish(start(tmp_path, *words, launcher=no_room, PYTHONDONTWRITEBYTECODE="1"), 3)
    assert err == "error: cannot write r.json: File too large\n"
    assert "</testsuites>" in out
    assert out.endswith("CONFORMS: 1 passed on my_module.\n")


def test_the_loss_of_the_suites_own_processes_keeps_the_results(tmp_path):
    process = paused(tmp_path)
    (server,) = psutil.Process(process.pid).children()
    (keeper,) = server.children()
    keeper.kill()
    out, err = finish(process, 3)
    assert "INTERRUPTED after 1 on my_module. It had to stop: a worker process" in out
    assert (err, results(tmp_path / "r.json")["complete"]) == ("", False)


def test_a_closed_standard_output_costs_no_results(tmp_path):
    closed = "sh", "-c", 'exec "$@" <&- >&-', "sh"
    _, err = finish(start(tmp_path, "run", relu(5), *OPTIONS, launcher=closed), 3)
    assert err == "error: cannot write to standard output: Bad file descriptor\n"
    assert statuses(tmp_path / "r.json") == {relu(5): "pass"}


def test_a_reader_that_has_gone_is_no_regression(tmp_path):
    results_file.save(run(result()), tmp_path / "a")
    reader, writer = os.pipe()
    os.close(reader)
    process = start(tmp_path, "diff", "a", "a", stdout=writer)
    os.close(writer)
    assert finish(process, 3)[1] == "error: cannot write to standard output: Broken pipe\n"


@pytest.mark.parametrize(
    ("words", "culprit", "error", "cause"),
    [
        ("diff a b", "results_file.load", MemoryError(), "out of memory"),
        ("merge a", "results_file.load", EOFError("a\n\x1b"), "EOFError in test_own_failures.py"),
        ("report", "cli.report.examine", OSError(28, "No space left"), "No space left"),
    ],
)
def test_an_exception_is_one_line_and_exit_code_3(
    monkeypatch, capsys, words, culprit, error, cause
):
    def fail(*_):
        raise error

    monkeypatch.setattr(f"conformance.{culprit}", fail)
    monkeypatch.setattr(sys, "argv", ["cudnn-conformance", *words.split()])
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # pytest keeps its Ctrl-C
    with pytest.raises(SystemExit) as stop:
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code == 3
    assert cause in line
    assert line.isprintable()

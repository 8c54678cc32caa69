"""A command that is stopped leaves no process behind, and never reads as a clean run."""

import os
import signal
import time

import faulty_target as faults
import psutil
import pytest
from command_line import finish, has_ended, relu, results, start, statuses, wait_until

OPTIONS = "--target", "my_module", "--jobs", 1, "--json", "r.json"
RUN = "run", relu(5), relu(6), relu(faults.HANGS), relu(7)
SWEEP = "sweep", "sigmoid", "tanh", "--dtype", "float16"
HUNT = "hunt", "activation", "--max-elements", 50, "--seed", 1


def stop(process, send, number, code):
    family = psutil.Process(process.pid).children(recursive=True)
    assert family
    send(process.pid, number)
    printed = finish(process, code)
    wait_until(lambda: all(map(has_ended, family)))
    return printed


@pytest.mark.parametrize(
    ("words", "trouble", "send", "number", "kept"),
    [
        (RUN, {}, os.killpg, signal.SIGINT, relu(6)),
        (RUN, {}, os.killpg, signal.SIGTERM, relu(6)),
        (RUN, {}, os.killpg, signal.SIGHUP, relu(6)),
        (SWEEP, {"TROUBLE": "hangs in tanh"}, os.killpg, signal.SIGINT, "sweep/sigmoid/float16"),
        (HUNT, {"TROUBLE": "hangs in tanh"}, os.kill, signal.SIGTERM, "activation/"),
    ],
    ids=["run-ctrl-c", "run-scheduler", "run-hangup", "sweep-ctrl-c", "hunt-kill"],
)
def test_the_results_so_far_are_kept(tmp_path, words, trouble, send, number, kept):
    process = start(tmp_path, *words, *OPTIONS, **trouble)
    wait_until((tmp_path / "hanging").exists)
    out, err = stop(process, send, number, 3)
    assert out.splitlines()[-1].startswith("INTERRUPTED after ")
    assert not err.strip()
    saved = results(tmp_path / "r.json")
    assert saved["complete"] is False
    last = [case for case in saved["cases"] or saved["sweeps"] if case["status"] != "unsupported"][
        -1
    ]
    assert last["id"].startswith(kept)
    assert last["status"] == "pass"


def test_an_interrupt_while_the_target_opens(tmp_path):
    process = start(tmp_path, *RUN, *OPTIONS, TROUBLE="hangs at import")
    wait_until((tmp_path / "hanging").exists)
    out, err = stop(process, os.kill, signal.SIGTERM, 3)
    assert (out.splitlines()[-1], err) == ("INTERRUPTED after 0 on my_module.", "")
    assert results(tmp_path / "r.json")["complete"] is False


def test_an_interrupt_while_the_first_worker_starts(tmp_path):
    process = start(tmp_path, *SWEEP, *OPTIONS, TROUBLE="hangs at import")
    command = psutil.Process(process.pid)
    wait_until(lambda: any("fork_server" in str(child.cmdline()) for child in command.children()))
    out, err = stop(process, os.killpg, signal.SIGINT, 3)
    assert (out.splitlines()[-1], err) == ("INTERRUPTED after 0 on my_module.", "")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigkill_leaves_no_worker_and_none_of_its_subprocesses(tmp_path, send):
    process = start(tmp_path, *RUN, *OPTIONS)
    wait_until((tmp_path / "hanging").exists)
    stop(process, send, signal.SIGKILL, -signal.SIGKILL)
    assert not (tmp_path / "r.json").exists()


def test_under_nohup_a_run_outlives_its_terminal(tmp_path):
    process = start(tmp_path, "run", relu(faults.WAITS), relu(5), *OPTIONS, launcher=["nohup"])
    wait_until((tmp_path / "waiting").exists)
    os.killpg(process.pid, signal.SIGHUP)
    (tmp_path / "waiting").unlink()
    assert finish(process, 0)[0].endswith("CONFORMS: 2 passed on my_module.\n")


def test_a_terminal_that_is_gone_costs_no_results(tmp_path):
    emulator, terminal = os.openpty()
    words = "run", relu(faults.WAITS), relu(faults.HANGS), *OPTIONS, "--junit", "r.xml"
    process = start(tmp_path, *words, stdout=terminal, stderr=terminal)
    wait_until((tmp_path / "waiting").exists)
    os.close(terminal)
    os.close(emulator)
    (tmp_path / "waiting").unlink()  # so the target prints to it too
    wait_until((tmp_path / "hanging").exists)
    stop(process, os.killpg, signal.SIGHUP, 3)
    assert statuses(tmp_path / "r.json") == {relu(faults.WAITS): "pass"}
    assert "INTERRUPTED after 1" in (tmp_path / "r.xml").read_text()


def test_time_spent_suspended_is_no_time_out(tmp_path):
    process = start(tmp_path, "run", relu(faults.WAITS), *OPTIONS, "--timeout", 2)
    wait_until((tmp_path / "waiting").exists)
    os.killpg(process.pid, signal.SIGSTOP)
    time.sleep(2.1)
    os.killpg(process.pid, signal.SIGCONT)
    time.sleep(0.2)
    (tmp_path / "waiting").unlink()
    assert "CONFORMS: 1 passed" in finish(process, 0)[0]


def test_a_slow_reference_is_no_time_out(tmp_path):
    case = "attention/plain/backward/float16/1x1x2048x64/keys=2048"
    process = start(tmp_path, "run", case, "--target", "numpy", "--timeout", 0.1)
    assert "CONFORMS: 1 passed" in finish(process, 0)[0]


def test_a_command_with_no_workers_is_interrupted_too(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = start(tmp_path, "diff", "pipe", "baseline")
    with (tmp_path / "pipe").open("w"):
        process.send_signal(signal.SIGHUP)
        assert finish(process, 3) == ("", "error: interrupted by SIGHUP\n")

"""A command that is stopped leaves no process behind, and never reads as a clean run."""

import os
import signal
import time

import faulty_target as faults
import psutil
import pytest
from command_line import finish, relu, results, start

OPTIONS = "--target", "my_module", "--jobs", 1, "--json", "r.json"
RUN = "run", relu(5), relu(6), relu(faults.HANGS), relu(7)
SWEEP = "sweep", "sigmoid", "tanh", "--dtype", "float16"
HUNT = "hunt", "activation", "--max-elements", 50, "--seed", 1


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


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
        (SWEEP, {"TROUBLE": "hangs in tanh"}, os.killpg, signal.SIGINT, "sweep/sigmoid/float16"),
        (HUNT, {"TROUBLE": "hangs in tanh"}, os.kill, signal.SIGTERM, "activation/"),
    ],
    ids=["run-ctrl-c", "run-scheduler", "sweep-ctrl-c", "hunt-kill"],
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
    wait_until(lambda: any("forkserver" in str(child.cmdline()) for child in command.children()))
    out, err = stop(process, os.killpg, signal.SIGINT, 3)
    assert (out.splitlines()[-1], err) == ("INTERRUPTED after 0 on my_module.", "")


def test_sigkill_leaves_no_worker(tmp_path):
    process = start(tmp_path, *RUN, *OPTIONS, TMPDIR=str(tmp_path))
    wait_until((tmp_path / "hanging").exists)
    stop(process, os.kill, signal.SIGKILL, -signal.SIGKILL)
    assert not (tmp_path / "r.json").exists()

"""Workers, batches and shards."""

import os
import resource
import signal
import subprocess
import time

import psutil
import pytest
from command_line import has_ended, relu, wait_until

from conformance.running import runner, session
from conformance.running.worker_loop import MOST_GROWTH
from conformance.running.workers import Crash, NotRun, Workers
from conformance.system import limits
from conformance.targets.base import ContextLostError
from cudnn_ctypes import DeviceError

KEPT = []


def obey(item):
    match item:
        case "exit":
            os._exit(0)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "sticky":
            raise ContextLostError("sticky CUDA error 700")
        case "raise":
            raise KeyboardInterrupt
        case "driver":
            raise DeviceError("cuMemcpy returned CUDA_ERROR_UNKNOWN")
        case "memory":
            raise MemoryError
        case "bug":
            raise KeyError("oops")
        case "grow":
            KEPT.append(b"x" * (MOST_GROWTH * 3 // 5))
        case "unpicklable":
            return lambda: None
    return os.getpid()


def with_a_daemon(item):
    if item == "hang":
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.pause()
    if item == "daemon":  # its parent ends at once, and it has a session of its own
        script = "sleep 100 >/dev/null & echo $!"
        return int(subprocess.check_output(script, shell=True, start_new_session=True))
    return obey(item)


def slow_start():
    time.sleep(1)


def outcomes(workers, batches, seconds=60, function=obey):
    found = []
    workers.run(function, batches, lambda *pair: found.append(pair), seconds)
    return found


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ("exit", "exited with status 0"),
        ("kill", "killed by SIGKILL"),
        ("sticky", "sticky CUDA error 700"),
        ("raise", "KeyboardInterrupt"),
        ("driver", "CUDA_ERROR_UNKNOWN"),
    ],
)
def test_a_mishap_costs_its_item_and_the_rest_runs_in_a_new_process(item, reason):
    with Workers(1, {}) as workers:
        items, (before, crash, after) = zip(*outcomes(workers, [[1, item, 2]]), strict=True)
    assert items == (1, item, 2)
    assert reason in crash.reason
    assert before != after
    assert not psutil.pid_exists(before)
    assert not psutil.pid_exists(after)


@pytest.mark.parametrize(
    ("item", "reason"),
    [("memory", "out of memory"), ("bug", "KeyError in test_workers.py"), ("unpicklable", "local")],
)
def test_the_suites_own_failure_is_no_crash(item, reason):
    with Workers(1, {}) as workers:
        before, outcome, after = dict(outcomes(workers, [[1, item, 2]])).values()
    assert isinstance(outcome, NotRun)
    assert reason in outcome.reason
    assert outcome.lacked_memory == (item == "memory")
    assert before == after


def test_nor_is_a_kill_for_lack_of_memory(monkeypatch):
    monkeypatch.setattr(limits, "oom_kills", iter(range(9)).__next__)
    with Workers(1, {}) as workers:
        killed, exited = dict(outcomes(workers, [["kill", "exit"]])).values()
    assert killed == NotRun("out of memory: the system killed the process", lacked_memory=True)
    assert isinstance(exited, Crash)


@pytest.mark.parametrize(("item", "reason"), [("hang", "timed out after 1 s"), ("kill", "SIGKILL")])
def test_subprocesses_are_gone_with_their_worker(item, reason):
    with Workers(1, {}) as workers:
        daemon, crash = dict(outcomes(workers, [["daemon", item]], 1, with_a_daemon)).values()
        assert reason in crash.reason
        assert not psutil.pid_exists(daemon)


def test_a_death_between_batches_costs_no_item():
    with Workers(1, {}) as workers:
        ((_, pid),) = outcomes(workers, [[1]])
        (process := psutil.Process(pid)).kill()
        wait_until(lambda: has_ended(process))
        assert outcomes(workers, [[-2]], function=abs) == [(-2, 2)]


def test_in_a_storm_of_crashes_each_item_is_reported_once():
    with Workers(3, {}) as workers:
        found = outcomes(workers, [["exit", n, "kill"] for n in range(4)])
    assert sorted(item for item, outcome in found if not isinstance(outcome, Crash)) == [*range(4)]
    assert len(found) == 12


def test_opening_a_target_does_not_count_against_a_case():
    with Workers(1, {}) as workers:
        workers.prepare = slow_start
        assert outcomes(workers, [[-1]], seconds=0.5, function=abs) == [(-1, 1)]


def test_workers_get_their_variables():
    with Workers(1, {"CHOSEN": "yes"}) as workers:
        assert outcomes(workers, [["CHOSEN"]], function=os.getenv) == [("CHOSEN", "yes")]


def test_a_device_is_counted_among_the_visible_ones(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    with session.opened(session.Setup("numpy", device=1), 1) as opened:
        ((_, seen),) = outcomes(opened.workers, [["CUDA_VISIBLE_DEVICES"]], function=os.getenv)
    assert (seen, opened.run.environment["device"]) == ("3", 1)


def test_batches_and_shards_hold_each_case_once():
    sizes = {relu(n): n for n in range(1, 10**6, 9973)} | {"example/sigmoid": 1}
    batches = runner.batches(sizes)
    shards = [runner.shard(sizes, index, 7) for index in range(1, 8)]
    for parts in batches, shards:
        assert len(parts) > 1
        assert sorted(case for part in parts for case in part) == sorted(sizes)
    assert runner.shard(dict(reversed(sizes.items())), 3, 7) == shards[2]


def test_a_worker_that_has_grown_makes_way_between_two_batches_and_nothing_is_lost():
    with Workers(1, {}) as workers:
        found = outcomes(workers, [["grow"], ["grow", "a"], ["b"], ["c"]])
    assert [item for item, _ in found] == ["grow", "grow", "a", "b", "c"]
    first, second, third, fourth, fifth = (pid for _, pid in found)
    assert first == second == third != fourth == fifth


def warm_up():
    KEPT.append("warm")
    raise DeviceError("no batch gets the blame for this")


def what_is_kept(item):
    return list(KEPT)


def test_workers_that_start_early_warm_up_once_and_then_work():
    found = []
    with Workers(2, {}) as workers:
        workers.start(warm_up)
        workers.run(what_is_kept, [[1], [2], [3]], lambda _, kept: found.append(kept), 30)
    assert found == [["warm"]] * 3


def faults_of_temporaries(size):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        temporaries = [bytearray(size) for _ in range(4)]
        temporaries.clear()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


def test_a_worker_faults_its_temporaries_in_only_once():
    found = []
    with Workers(1, {}) as workers:
        workers.run(faults_of_temporaries, [[2**20]], lambda _, count: found.append(count), 30)
    assert found[0] < 8 * 2**20 / resource.getpagesize()

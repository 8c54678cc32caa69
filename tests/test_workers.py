"""Workers, batches and shards."""

import os
import signal
import time

import psutil
import pytest
from command_line import relu

from conformance import bench, runner
from conformance.targets.base import ContextLostError
from conformance.workers import Crash, Workers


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
        case "unpicklable":
            return lambda: None
    return os.getpid()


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
        ("unpicklable", "pickle"),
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
    with bench.opened(bench.Setup("numpy", device=1), 1) as opened:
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

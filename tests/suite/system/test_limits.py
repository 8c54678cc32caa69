"""Workers are counted from what a container or a job may use, and from what the GPU allows."""

import os
import types

import psutil
import pytest
from command_line import cli, customize, relu, statuses

from conformance.running import hunt, session
from conformance.system import limits

GIB = 2**30
VERSION_2 = {
    "self/cgroup": "0::/job/step/task",
    "self/mountinfo": "30 1 0:26 / HERE/fs rw shared:4 - cgroup2 cgroup2 rw",
    "fs/job/memory.max": 8 * GIB,
    "fs/job/memory.current": 7 * GIB,
    "fs/job/memory.stat": f"file {5 * GIB}\nactive_file {GIB}\ninactive_file {3 * GIB}",
    "fs/job/cpu.max": "250000 100000",
    "fs/job/step/memory.max": 16 * GIB,
    "fs/job/step/task/memory.max": "max",
    "fs/job/step/task/cpu.max": "max 100000",
}
VERSION_1_IN_A_CONTAINER = {
    "self/cgroup": "4:memory:/docker/a/inner\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/",
    "self/mountinfo": "40 36 0:36 /docker/a HERE/memory ro - cgroup cgroup rw,memory\n"
    "41 36 0:37 /docker/a HERE/cpu ro - cgroup cgroup rw,cpu,cpuacct",
    "memory/memory.limit_in_bytes": 2**63 - 4096,
    "memory/inner/memory.limit_in_bytes": 6 * GIB,
    "memory/inner/memory.usage_in_bytes": 6 * GIB,
    "memory/inner/memory.stat": f"inactive_file 0\ntotal_inactive_file {2 * GIB}",
    "cpu/cpu.cfs_quota_us": 400000,
    "cpu/cpu.cfs_period_us": 100000,
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Lays out /proc and the cgroups of a machine with 64 cores and 100 GiB."""

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n".replace("HERE", str(tmp_path)))

    monkeypatch.setattr(limits, "PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: types.SimpleNamespace(available=100 * GIB)
    )
    return lay_out


@pytest.mark.parametrize(
    ("files", "cores", "gibibytes", "workers"),
    [
        ({}, 64, 100, 16),
        (VERSION_2, 3, 5, 3),
        (VERSION_2 | {"fs/job/memory.high": 2 * GIB}, 3, 0, 1),
        (VERSION_1_IN_A_CONTAINER, 4, 2, 2),
        (VERSION_1_IN_A_CONTAINER | {"cpu/cpu.cfs_quota_us": -1}, 64, 2, 2),
    ],
)
def test_the_tightest_cgroup_counts(machine, files, cores, gibibytes, workers):
    machine(files)
    assert (limits.cores(), limits.available_memory()) == (cores, gibibytes * GIB)
    with session.opened(session.Setup("numpy"), 99) as opened:
        assert opened.workers.count == workers


def test_a_hunt_keeps_within_it(machine):
    machine(VERSION_2)
    with session.opened(session.Setup("numpy", jobs=8), 99) as opened:
        hunt.hunt(opened, 0, 0, ["pool"], 2**25, print)
        assert opened.workers.count == 2


def test_the_kernels_count_of_kills_is_read(machine):
    machine({"vmstat": "pgfault 99\noom_kill 7"})
    assert limits.oom_kills() == 7


EXCLUSIVE_TARGET = """
import fcntl, os, subprocess
from conformance.targets import numpy as sound

# The lock stands for the GPU's one context. A subprocess shares it.
context = open("context", "w")
fcntl.flock(context, fcntl.LOCK_EX | fcntl.LOCK_NB)
subprocess.Popen(["sleep", "100"], pass_fds=[context.fileno()])

def activation(x, mode, **keywords):
    if mode == "tanh":
        os._exit(9)
    sound.activation(x, mode, **keywords)
"""


def test_in_exclusive_process_mode_one_process_at_a_time_opens_the_target(tmp_path):
    customize(
        tmp_path, "from cudnn_ctypes._device import cuda; cuda.is_exclusive = lambda ordinal: True"
    )
    (tmp_path / "exclusive.py").write_text(EXCLUSIVE_TARGET)
    expected = {"relu": "pass", "tanh": "crash", "sigmoid": "pass", "elu": "pass"}
    cases = [relu(5).replace("relu", mode) for mode in expected]
    cli(tmp_path, 1, "run", *cases, "--target", "exclusive", "--jobs", 4, "--json", "r.json")
    assert list(statuses(tmp_path / "r.json").values()) == list(expected.values())

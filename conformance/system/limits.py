"""The cores and memory that this process may use, within a container's or a job's cgroups."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

PROC = Path("/proc")

# Version 2, then version 1: the files with limits, the one with the use, and memory.stat's prefix
_MEMORY_FILES = (
    (("memory.max", "memory.high"), "memory.current", ""),
    (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
)


def cores() -> int:
    counts = [len(os.sched_getaffinity(0))]
    for folder in _cgroups("cpu"):
        version_1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        match _numbers(folder / "cpu.max") or version_1:
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def available_memory() -> int:
    """In bytes. The page cache counts as available, since the kernel gives it up on demand."""
    rooms = [psutil.virtual_memory().available]
    for folder in _cgroups("memory"):
        stat = _counters(folder / "memory.stat")
        for limit_files, use_file, prefix in _MEMORY_FILES:
            cache = stat.get(f"{prefix}active_file", 0) + stat.get(f"{prefix}inactive_file", 0)
            used = max(0, sum(_numbers(folder / use_file)) - cache)
            rooms += [limit - used for name in limit_files for limit in _numbers(folder / name)]
    return max(0, min(rooms))


def oom_kills() -> int:
    """How many processes the kernel has killed for lack of memory, in any cgroup."""
    return _counters(PROC / "vmstat").get("oom_kill", 0)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those around it, which all limit it."""
    own = {}
    for line in _read(PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(",") or not controllers:
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read(PROC / "self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        root, mount_point = mount.split()[3:5]
        kind, *_, options = filesystem.split()
        if kind in own and (kind == "cgroup2" or controller in options.split(",")):
            # A container may see only its own part of the tree, mounted as the whole.
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            yield from (Path(mount_point, part) for part in (inner, *inner.parents))


def _numbers(path: Path) -> list[int]:
    """Leaves out "max" and -1, which mean no limit."""
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _counters(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, _read(path).splitlines())}


def _read(path: Path) -> str:
    """Which files exist depends on the cgroup version, and on the controllers in use."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""

"""Joining the shards of one run."""

from itertools import islice
from typing import Any

from conformance.errors import UsageError
from conformance.results import OPENING, Result, Run, selection_digest


def merge(shards: list[tuple[str, Run]]) -> Run:
    """Join named shards, or raise UsageError unless they are exactly the shards of one run."""
    ordered = _in_order(shards)
    _refuse_overlap(ordered)
    runs = [run for _, run in ordered]
    reasons = dict.fromkeys(run.untested for run in runs if run.untested)
    cases = [result for run in runs for result in run.cases if result.id != OPENING]
    # A shard that could not start, for want of a GPU say, leaves a hole as Ctrl-C does.
    complete = all(run.complete and (run.results or not run.untested) for run in runs)
    if unopened := [(name, r) for name, run in ordered for r in run.cases if r.id == OPENING]:
        causes = "\n".join(f"{name}: {result.message}" for name, result in unopened)
        cases.append(Result(OPENING, "fail", message=causes))
    elif complete and runs[0].selection not in ("", selection_digest(case.id for case in cases)):
        raise UsageError("the shards do not hold exactly the cases that their run selected")
    return Run(
        target=runs[0].target,
        environment=_environment(runs),
        cases=cases,
        sweeps=[sweep for run in runs for sweep in run.sweeps],
        complete=complete,
        strict=runs[0].strict,
        acceptances=runs[0].acceptances,
        selection=runs[0].selection,
        untested=" ".join(reasons),
        seconds=sum(run.seconds for run in runs),
    )


def _in_order(shards: list[tuple[str, Run]]) -> list[tuple[str, Run]]:
    by_index: dict[int, tuple[str, Run]] = {}
    first_seen: dict[str, tuple[str, Any]] = {}
    count = 0
    for name, run in shards:
        if run.shard is None:
            raise UsageError(f"{name} is not a shard: it was not made with --shard")
        index, count = run.shard
        for what, value in _identity(run, count).items():
            other, expected = first_seen.setdefault(what, (name, value))
            if value != expected:
                raise UsageError(
                    f"{name} and {other} are shards of different runs: "
                    f"their {what} is {value!r} and {expected!r}"
                )
        if index in by_index:
            raise UsageError(f"{by_index[index][0]} and {name} are both shard {index}/{count}")
        by_index[index] = name, run
    if lacking := count - len(by_index):
        first = islice((str(i) for i in range(1, count + 1) if i not in by_index), 20)
        rest = f" and {lacking - 20:,} more" if lacking > 20 else ""
        raise UsageError(f"missing shards: {', '.join(first)}{rest}, of {count}")
    return [by_index[index] for index in sorted(by_index)]


def _identity(run: Run, count: int) -> dict[str, Any]:
    """Return what the shards of one run share. Hosts, drivers and GPUs may differ."""
    identity = {
        "number of shards": count,
        "target": run.target,
        "selection of cases": run.selection,
        "--strict": run.strict,
        "--accept": [str(entry) for entry in run.acceptances],
        "--library": run.environment.get("library"),
        "suite version": run.environment.get("suite"),
        "cuDNN version": run.environment.get("cudnn"),
    }
    return {what: value for what, value in identity.items() if value is not None}


def _refuse_overlap(shards: list[tuple[str, Run]]) -> None:
    owners: dict[str, str] = {}
    for name, run in shards:
        for result in run.results:
            if result.id in owners and result.id != OPENING:
                raise UsageError(f"{owners[result.id]} and {name} both hold {result.id}")
            owners[result.id] = name


def _environment(runs: list[Run]) -> dict[str, Any]:
    """Keep what is shared. What differs is listed under its key, and kept as shard.I.KEY."""
    merged: dict[str, Any] = {}
    differing = []
    for key in dict.fromkeys(key for run in runs for key in run.environment):
        values = [run.environment.get(key) for run in runs]
        if all(value == values[0] for value in values):
            merged[key] = values[0]
        else:
            differing.append(key)
            merged[key] = ", ".join(dict.fromkeys(str(v) for v in values if v is not None))
    if differing:
        for index, run in enumerate(runs, 1):
            # Results stay in shard order, so these counts trace each one to its machine.
            own = {"cases": len(run.cases), "sweeps": len(run.sweeps) or None}
            own |= {key: run.environment.get(key) for key in differing}
            merged |= {f"shard.{index}.{key}": v for key, v in own.items() if v is not None}
    return merged

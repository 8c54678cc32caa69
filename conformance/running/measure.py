"""What `diff` compares of a program's call besides its verdict: its engine, bits and GPU time."""

import fcntl
import functools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from conformance.cases import ids
from conformance.cases.engines import FIRST, has_engines, pinned
from conformance.judging.checks import prepared
from conformance.judging.judge import digest
from conformance.results.verdict import gave_no_output
from conformance.running import runner
from conformance.running.session import Session, worker_target
from conformance.running.workers import TIMED_OUT, Crash
from conformance.system import limits
from conformance.targets.base import EngineTarget


class _Measures(NamedTuple):
    engine: str | None
    digest: str | None
    microseconds: tuple[float, float]


def measure(session: Session, engines: Mapping[str, Sequence[str]]) -> None:
    """Add them to the results of some ids. One with no engines gets the first choice."""
    run, workers, target = session
    assert workers is not None
    results = {result.id: result for result in run.cases if result.id in engines}
    for result in results.values():
        result.engine = " ".join(sorted(engines[result.id])) or None
    wanted = [
        (key, min(engines[key], default=None))
        for key, result in results.items()
        if result.status != "unsupported" and not gave_no_output(result)
    ]

    def report(item: tuple[str, str | None], outcome: Any) -> None:
        result = results[item[0]]
        if isinstance(outcome, _Measures):
            engine, result.digest, result.microseconds = outcome
            result.engine = result.engine or engine
        elif isinstance(outcome, Crash) and not outcome.reason.startswith(TIMED_OUT):
            result.status, result.kinds = "crash", ("crash",)
            result.message = f"{result.id}\ncrash: while it was timed: {outcome.reason}"

    if wanted:
        need = max(runner.bytes_needed(case_id) for case_id, _ in wanted)
        at_once = max(1, min(workers.count, limits.available_memory() // need))
        with tempfile.NamedTemporaryFile() as lock:
            work = functools.partial(_measured, target, Path(lock.name))
            workers.run(work, ([item] for item in wanted), report, runner.CASE_SECONDS, at_once)


def _measured(target_name: str, lock: Path, item: tuple[str, str | None]) -> _Measures:
    """Runs in a worker. Sums of the exact data would have the same bits on every engine."""
    target, (case_id, engine) = worker_target(target_name), item
    assert isinstance(target, EngineTarget)
    case = ids.parse(case_id)
    case = case if case.format.is_integer else case.but(data="typical")
    if has_engines(case):
        (found, *_) = target.candidates(case.but(engine=engine or case["engine"] or FIRST))
        case = pinned(case, found.configuration)
    arena = prepared(case)
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        target.run(case, arena, outputs_only=False)
        fcntl.flock(file, fcntl.LOCK_EX)  # the other workers keep off the GPU
        times = target.microseconds(case, arena)
    bits = digest(*(arena.arrays[name] for name in case.outputs))
    is_repeatable = case.operation.is_repeatable(case)
    span = round(min(times), 1), round(max(times), 1)
    return _Measures(case.options.get("engine"), bits if is_repeatable else None, span)

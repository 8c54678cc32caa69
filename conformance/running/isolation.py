"""Finding which of a case's engines crashed, so that the others' results are not lost.

A worker runs all of a case's engines at once. If it dies, each one becomes an item of its own.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from conformance.cases import catalog, ids
from conformance.cases.engines import Configuration, pinned, pins_one
from conformance.judging.checks import failure, result_of
from conformance.judging.engines import merged
from conformance.judging.finding import Finding
from conformance.results import OPENING, Result
from conformance.running.session import Session, worker_target
from conformance.running.workers import TIMED_OUT, Crash, NotRun
from conformance.targets.base import EngineTarget

SLOWEST_REFERENCE = 600  # seconds, on a slow core, for the dearest that an id may ask for
Outcome = Result | Crash | NotRun


class _Listing(NamedTuple):
    """An item that asks for a case's configurations."""

    case_id: str


class _Part(NamedTuple):
    """An item that runs one of them."""

    case_id: str
    configuration: Configuration

    @property
    def pinned_id(self) -> str:
        return pinned(ids.parse(self.case_id), self.configuration).id


def _work(target_name: str, item: str | _Listing | _Part) -> Result | list[Configuration]:
    """Runs in a worker."""
    target = worker_target(target_name)
    if isinstance(item, _Listing):
        assert isinstance(target, EngineTarget)
        return [found.configuration for found in target.candidates(ids.parse(item.case_id))]
    result = catalog.run(item.pinned_id if isinstance(item, _Part) else item, target)
    return result.at_fault[0] if isinstance(item, _Part) and result.at_fault else result


def _reference_seconds(item: str | _Listing | _Part) -> int:
    """A slow reference is no fault of the target's."""
    case_id = item if isinstance(item, str) else item.case_id
    if case_id in catalog.NAMED or case_id == OPENING:
        return 0
    case = ids.parse(case_id)
    return int(SLOWEST_REFERENCE * case.operation.reference_share(case))


def as_result(case_id: str, target: str, outcome: Outcome) -> Result:
    if isinstance(outcome, Result):
        return outcome
    if isinstance(outcome, NotRun):
        return Result(case_id, "unsupported", message=outcome.reason, not_run=True)
    finding = Finding("crash", outcome.reason)
    if case_id in catalog.NAMED or case_id == OPENING:
        return failure(case_id, [finding])
    return result_of(ids.parse(case_id), target, [finding])


def run_batches(
    session: Session,
    batches: Iterable[Sequence[str]],
    report: Callable[[str, Outcome], None],
    seconds: float,
    at_once: int,
) -> None:
    """Run cases, and report each one's outcome."""
    _, workers, target = session
    assert workers is not None
    crashes: dict[str, Crash] = {}
    parts: dict[str, dict[Configuration, Result | None]] = {}

    def on_outcome(item: str | _Listing | _Part, outcome: Any) -> None:
        if isinstance(item, _Part):
            on_part(item, as_result(item.pinned_id, target, outcome))
        elif isinstance(item, _Listing) and isinstance(outcome, list) and outcome:
            parts[item.case_id] = dict.fromkeys(outcome)
            workers.add([_Part(item.case_id, configuration) for configuration in outcome])
        elif isinstance(item, _Listing):
            report(item.case_id, crashes.pop(item.case_id))
        elif isinstance(outcome, Crash) and _has_parts(item, target):
            if item not in crashes:  # a hunt may draw a case twice
                crashes[item] = outcome
                workers.add([_Listing(item)])
        else:
            report(item, outcome)

    def on_part(part: _Part, result: Result) -> None:
        results = parts[part.case_id]
        results[part.configuration] = result
        done = [(configuration, found) for configuration, found in results.items() if found]
        if len(done) == len(results):
            crash, whole = crashes.pop(part.case_id), merged(part.case_id, done)
            del parts[part.case_id]
            report(part.case_id, _verdict(crash, whole))

    try:
        work = functools.partial(_work, target)
        workers.run(work, batches, on_outcome, seconds, at_once, _reference_seconds)
    finally:
        for case_id, crash in crashes.items():  # an interruption must not hide them
            report(case_id, crash)


def _verdict(crash: Crash, whole: Result) -> Outcome:
    """`whole` has the results of the engines that crashed together, each run alone."""
    is_located = any(found.message.startswith("crash") for found in whole.at_fault)
    if is_located or crash.reason.startswith(TIMED_OUT):  # the limit holds for each engine
        return whole
    reason = f"{crash.reason}\nNo engine does that alone.\n{whole.message}".rstrip()
    if whole.status == "fail":  # a known crash must not excuse it
        return replace(whole, status="crash", message=f"crash: {reason}")
    return Crash(reason)


def _has_parts(case_id: str, target: str) -> bool:
    has_engines = target == "cudnn" and ids.engine(case_id) is not None
    return has_engines and not pins_one(ids.parse(case_id))

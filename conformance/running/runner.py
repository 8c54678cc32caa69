"""Running many cases on a session's workers."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping

from conformance.cases import catalog, ids
from conformance.judging.arena import Arena
from conformance.judging.checks import failure, result_of
from conformance.judging.finding import Finding
from conformance.results import OPENING, Result
from conformance.running.session import Session, worker_target
from conformance.running.workers import Crash, NotRun, Report
from conformance.system import limits

CASE_SECONDS = 120.0
BATCH_ELEMENTS = 2**21  # a batch holds cases up to about this size in all
CASE_ELEMENTS = 2**13  # what a case costs however small it is


def check(target: str, case_id: str) -> Result:
    """Runs in a worker."""
    return catalog.run(case_id, worker_target(target))


def as_result(case_id: str, target: str, outcome: Result | Crash | NotRun) -> Result:
    if isinstance(outcome, Result):
        return outcome
    if isinstance(outcome, NotRun):
        return Result(case_id, "unsupported", message=outcome.reason, not_run=True)
    finding = Finding("crash", outcome.reason)
    if case_id in catalog.NAMED or case_id == OPENING:
        return failure(case_id, [finding])
    return result_of(ids.parse(case_id), target, [finding])


def batches(sizes: Mapping[str, int]) -> list[list[str]]:
    """Group neighbours that share a kernel, and so its plan. The slowest batches come first."""

    def groups() -> Iterator[tuple[int, list[str]]]:
        for family, members in itertools.groupby(sizes, ids.plan_family):
            batch, total = list[str](), 0
            for case_id in members:
                batch.append(case_id)
                total += sizes[case_id] + CASE_ELEMENTS
                if total >= BATCH_ELEMENTS:
                    yield total, batch
                    batch, total = [], 0
            if batch:
                yield BATCH_ELEMENTS if family.operation == "example" else total, batch

    return [batch for _, batch in sorted(groups(), key=lambda group: -group[0])]


def shard(sizes: Mapping[str, int], index: int, count: int) -> dict[str, int]:
    """The `index`th of `count` parts, from 1. It depends only on the set of ids."""
    chosen = set(sorted(sizes)[index - 1 :: count])
    return {case_id: size for case_id, size in sizes.items() if case_id in chosen}


def run_cases(
    session: Session,
    sizes: Mapping[str, int],
    seconds: float,
    advance: Callable[[], None],
    are_named: bool = True,
) -> None:
    """Add the results of the cases to the session's run, in the order of `sizes`.

    Unless the cases `are_named`, large ones are only there as far as memory allows.
    """
    run, workers, target = session
    assert workers is not None
    results: dict[str, Result] = {}
    short_of_memory: set[str] = set()

    def report(case_id: str, outcome: Result | Crash | NotRun) -> None:
        if case_id not in results:
            advance()
        results[case_id] = as_result(case_id, target, outcome)
        if isinstance(outcome, NotRun) and outcome.lacked_memory:
            short_of_memory.add(case_id)
        else:
            short_of_memory.discard(case_id)

    try:
        _run_by_size(session, sizes, report, seconds, workers.count)
        if short_of_memory and workers.count > 1:  # the other workers may have been in the way
            workers.stop()
            again = {case_id: size for case_id, size in sizes.items() if case_id in short_of_memory}
            _run_by_size(session, again, report, seconds, 1)
    finally:
        run.cases += [results[case_id] for case_id in sizes if case_id in results]
    optional = [] if are_named else [c for c in short_of_memory if sizes[c] > ids.LARGE]
    for case_id in optional:
        results[case_id].not_run = False
        run.untested = run.untested or "Some large cases were left out for lack of memory."


def _run_by_size(
    session: Session, sizes: Mapping[str, int], report: Report, seconds: float, at_once: int
) -> None:
    """Run the small cases, and then the large ones, as many at a time as fit in memory."""
    assert session.workers is not None
    run_batches = functools.partial(session.workers.run, functools.partial(check, session.target))
    small = {case_id: size for case_id, size in sizes.items() if size <= ids.LARGE}
    run_batches(batches(small), report, seconds, at_once)
    room, needs = limits.available_memory(), {}
    for case_id in (case_id for case_id in sizes if case_id not in small):
        if (need := _bytes_needed(case_id)) < room:
            needs[case_id] = need
        else:
            amounts = f"it needs {need / 2**30:.1f} GiB, and {room / 2**30:.1f} GiB are free"
            report(case_id, NotRun(f"out of memory: {amounts}", lacked_memory=True))
    if needs:
        longer = seconds * max(1, max(sizes.values()) / 2**28)
        order = sorted(needs, key=lambda case_id: -needs[case_id])
        fitting = min(at_once, room // max(needs.values()))
        run_batches([[case_id] for case_id in order], report, longer, fitting)


def _bytes_needed(case_id: str) -> int:
    """Two copies of the case's memory, and room for its inputs as they are generated."""
    return int(2.75 * Arena(ids.parse(case_id), fill=False).size) + 2**30

"""Running many cases on a session's workers."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from conformance.cases import ids
from conformance.cases.engines import PRECOMPILED
from conformance.judging.arena import Arena
from conformance.results import Result
from conformance.running.isolation import Outcome, as_result, run_batches
from conformance.running.session import Session
from conformance.running.workers import NotRun
from conformance.system import limits

CASE_SECONDS = 120.0
BATCH_ELEMENTS = 2**21  # a batch holds cases up to about this size in all
# What a case costs however small it is: alone, on precompiled engines, and with plans to compile.
CASE_ELEMENTS, ENGINES_ELEMENTS, COMPILING_ELEMENTS = 2**13, 2**18, 2**25


def _overhead(case_id: str) -> int:
    if (engine := ids.engine(case_id)) is None:
        return CASE_ELEMENTS
    return ENGINES_ELEMENTS if engine == PRECOMPILED else COMPILING_ELEMENTS


def batches(sizes: Mapping[str, int]) -> list[list[str]]:
    """Group neighbours that share a kernel, and so its plan. The slowest batches come first."""

    def shared_work(case_id: str) -> object:
        """A large case's reference takes longer than its plans do."""
        return case_id if sizes[case_id] >= BATCH_ELEMENTS else ids.planned_problem(case_id)

    def groups() -> Iterator[tuple[int, list[str]]]:
        for family, members in itertools.groupby(sizes, ids.plan_family):
            batch, total = list[str](), 0
            for _, group in itertools.groupby(members, shared_work):
                batch += (alike := list(group))
                total += sum(sizes[case_id] for case_id in alike) + _overhead(alike[0])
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

    def report(case_id: str, outcome: Outcome) -> None:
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
    session: Session,
    sizes: Mapping[str, int],
    report: Callable[[str, Outcome], None],
    seconds: float,
    at_once: int,
) -> None:
    """Run the small cases, and the large ones as many at a time as fit in memory."""
    small = batches({case_id: size for case_id, size in sizes.items() if size <= ids.LARGE})
    room, needs = limits.available_memory(), {}
    for case_id in (case_id for case_id, size in sizes.items() if size > ids.LARGE):
        if (need := bytes_needed(case_id)) < room:
            needs[case_id] = need
        else:
            amounts = f"it needs {need / 2**30:.1f} GiB, and {room / 2**30:.1f} GiB are free"
            report(case_id, NotRun(f"out of memory: {amounts}", lacked_memory=True))
    large = [[case_id] for case_id in sorted(needs, key=lambda case_id: -needs[case_id])]
    longer = seconds * max(1, max(sizes.values(), default=0) / 2**28)
    fitting = min(at_once, room // max(needs.values(), default=1))
    if fitting == at_once:
        run_batches(session, large + small, report, longer, at_once)
    else:
        run_batches(session, small, report, seconds, at_once)
        run_batches(session, large, report, longer, fitting)


def bytes_needed(case_id: str) -> int:
    """Two copies of the case's memory, and room for its inputs as they are generated."""
    return int(2.75 * Arena(ids.parse(case_id), fill=False).size) + 2**30

"""Running many cases on a bench's workers."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping

import psutil

from conformance import catalog, ids
from conformance.arena import Arena
from conformance.bench import Bench, worker_target
from conformance.checks import conclude
from conformance.defects.signature import Finding
from conformance.results import OPENING, Result
from conformance.workers import Crash

CASE_SECONDS = 120.0
BATCH_ELEMENTS = 2**21  # a batch holds cases up to about this size in all
CASE_ELEMENTS = 2**13  # what a case costs however small it is


def check(target: str, case_id: str) -> Result:
    """Runs in a worker."""
    try:
        return catalog.run(case_id, worker_target(target))
    except MemoryError:
        return Result(case_id, "fail", message="exception: the host ran out of memory")


def as_result(case_id: str, target: str, outcome: Result | Crash) -> Result:
    if isinstance(outcome, Result):
        return outcome
    finding = Finding("crash", outcome.reason)
    if case_id in catalog.NAMED or case_id == OPENING:
        return Result(case_id, "crash", message=str(finding))
    return conclude(ids.parse(case_id), target, [finding])


def batches(sizes: Mapping[str, int]) -> list[list[str]]:
    """Group neighbours that share a kernel, and so its plan. The slowest batches come first."""

    def groups() -> Iterator[tuple[int, list[str]]]:
        for family, members in itertools.groupby(sizes, _family):
            batch, total = list[str](), 0
            for case_id in members:
                batch.append(case_id)
                total += sizes[case_id] + CASE_ELEMENTS
                if total >= BATCH_ELEMENTS:
                    yield total, batch
                    batch, total = [], 0
            if batch:
                yield BATCH_ELEMENTS if family[0] == "example" else total, batch

    return [batch for _, batch in sorted(groups(), key=lambda group: -group[0])]


def _family(case_id: str) -> list[str]:
    parts = case_id.split("/")
    if parts[0] in ("host", "refusal"):
        return parts[:1]
    return parts[:4] + [part for part in parts if part.startswith("window=")]


def shard(sizes: Mapping[str, int], index: int, count: int) -> dict[str, int]:
    """The `index`th of `count` parts, from 1. It depends only on the set of ids."""
    chosen = set(sorted(sizes)[index - 1 :: count])
    return {case_id: size for case_id, size in sizes.items() if case_id in chosen}


def run_cases(
    bench: Bench, sizes: Mapping[str, int], seconds: float, advance: Callable[[], None]
) -> None:
    """Add the results of the cases to the bench's run, in the order of `sizes`."""
    run, workers, target = bench
    assert workers is not None
    results: dict[str, Result] = {}

    def report(case_id: str, outcome: Result | Crash) -> None:
        results[case_id] = as_result(case_id, target, outcome)
        advance()

    function = functools.partial(check, target)
    try:
        small = {case_id: size for case_id, size in sizes.items() if size <= ids.LARGE}
        workers.run(function, batches(small), report, seconds)
        room, needs = psutil.virtual_memory().available, {}
        for case_id in (case_id for case_id in sizes if case_id not in small):
            if (need := _bytes_needed(case_id)) < room:
                needs[case_id] = need
            else:
                message = f"it needs {need / 2**30:.0f} GiB, and {room / 2**30:.0f} GiB are free"
                report(case_id, Result(case_id, "unsupported", message=message))
                run.untested = run.untested or "Some large cases were left out for lack of memory."
        if needs:
            longer = seconds * max(1, max(sizes.values()) / 2**28)
            at_once = min(workers.count, room // max(needs.values()))
            order = sorted(needs, key=lambda case_id: -needs[case_id])
            workers.run(function, [[case_id] for case_id in order], report, longer, at_once)
    finally:
        run.cases += [results[case_id] for case_id in sizes if case_id in results]


def _bytes_needed(case_id: str) -> int:
    """Two copies of the case's memory, and room for its inputs as they are generated."""
    case = ids.parse(case_id)
    return int(2.75 * Arena(case, fill=False).size * case.number.dtype.itemsize) + 2**30

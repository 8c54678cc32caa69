"""Searching random cases for failures, and shrinking each to a small one."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence

from conformance.cases import ids
from conformance.cases.case import Case
from conformance.cases.grammar import split
from conformance.cases.numerics import FLOATS
from conformance.cases.shapes import log_uniform
from conformance.operations import OPERATIONS
from conformance.results import Result
from conformance.running.isolation import Outcome, as_result, run_batches
from conformance.running.runner import CASE_SECONDS, batches
from conformance.running.session import Session
from conformance.system import limits

SMALL = 2**16  # elements
LEAST_LIMIT = 64  # elements; some operations have hardly any smaller case
SMALL_CASES = 60  # drawn at a time
GRADIENT_SHARE = 0.4


def draw(chance: random.Random, operations: Sequence[str], least: int, most: int) -> Case:
    """A valid random case of about `least` to `most` elements."""
    while True:
        operation = OPERATIONS[chance.choice(operations)]
        share = operation.hunt_share
        if share < 1 and len(operations) > 1 and chance.random() > share:
            continue
        size, (forward, *gradients) = log_uniform(chance, most, least), operation.directions
        share = chance.random() / GRADIENT_SHARE
        direction = gradients[int(share * len(gradients))] if share < 1 and gradients else forward
        dtype = chance.choice(FLOATS if size <= SMALL else ("float16", "float32", "float32"))
        case = operation.random_case(chance, dtype, direction, size)
        case = operation.varied(chance, case, size <= SMALL)
        with contextlib.suppress(ValueError):
            if (case := ids.validated(case)).cost <= max(2 * most, LEAST_LIMIT):
                return case


def _batches(seed: int, operations: Sequence[str], most: int, end: float) -> Iterator[list[str]]:
    """Small cases, medium ones, and the large ones on which 32-bit indices overflow."""
    chance = random.Random(seed)
    favoured = [name for name in operations if OPERATIONS[name].hunts_large_cases] or operations
    while time.monotonic() < end:
        kind = chance.random()
        if kind < 0.25 or most <= SMALL:
            drawn = [draw(chance, operations, 1, min(most, SMALL)).id for _ in range(SMALL_CASES)]
            slow = [case_id for case_id in drawn if ids.engine(case_id) is not None]
            quick = [case_id for case_id in drawn if case_id not in slow]
            for batch in filter(None, [quick, *batches(dict.fromkeys(slow, 0))]):
                if time.monotonic() < end:
                    yield batch
        elif kind < 0.5:
            yield [draw(chance, operations, SMALL, most).id]
        else:
            yield [draw(chance, favoured, most // 2, most).id]


def smaller(case: Case) -> Iterator[Case]:
    """Valid cases that are simpler in one respect."""
    for other in case.operation.simpler(case):
        with contextlib.suppress(ValueError):
            if _weight(other := ids.validated(other)) < _weight(case):
                yield other


def _weight(case: Case) -> tuple[float, ...]:
    known = case.operation.options
    chosen = [case[name] for name in known if case[name] != known[name].default]
    extents = sum(sum(value) for value in chosen if isinstance(value, tuple))
    extents += sum(value for value in chosen if type(value) is int)
    return math.prod(case.shape), len(chosen), case.dtype != "float32", extents


def signature(result: Result) -> tuple[object, ...]:
    """What makes two failures the same for the hunt."""
    if result.status == "known":
        return result.defects
    return split(result.id).family, ids.engine_number(result.id), result.kinds[:1]


def hunt(
    session: Session,
    seed: int,
    seconds: float,
    operations: Sequence[str],
    most: int,
    notify: Callable[[str], None],
) -> list[Result]:
    """Search for `seconds`, shrink for at most as long, and return one result for each failure.

    Every case that was tried goes into the session's run.
    """
    run, workers, target = session
    assert workers is not None
    tried: dict[str, Result] = {}
    smallest: dict[tuple[object, ...], Case] = {}
    started = time.monotonic()

    def report(case_id: str, outcome: Outcome) -> None:
        whole = as_result(case_id, target, outcome)
        if case_id not in tried:
            tried[case_id] = whole
            run.cases.append(whole)
        for result in whole.at_fault or [whole]:  # each engine's failure is shrunk on its own
            if result.status in ("fail", "crash", "known"):
                keep_if_smallest(result)

    def keep_if_smallest(result: Result) -> None:
        case, best = ids.parse(result.id), smallest.get(signature(result))
        if best is None:
            what = ", ".join(result.defects) or result.status
            notify(f"{time.monotonic() - started:.0f} s: {what}: {result.id}")
        if best is None or _weight(case) < _weight(best):
            smallest[signature(result)], tried[case.id] = case, tried.get(case.id, result)

    def steps(end: float) -> Iterator[list[str]]:
        # Lazily, so that each step starts from the smallest failure known by then.
        sent: set[str] = set()
        while time.monotonic() < end:
            fresh = [
                min(options, key=_weight).id
                for case in list(smallest.values())
                if (options := [c for c in smaller(case) if c.id not in tried and c.id not in sent])
            ]
            if not fresh:
                return
            sent.update(fresh)
            yield from ([case_id] for case_id in fresh)

    # A gradient of twice `most` float32 elements has four tensors, each there twice and a bit.
    workers.count = max(1, min(workers.count, limits.available_memory() // (80 * most)))
    search = _batches(seed, operations, most, started + seconds)
    run_batches(session, search, report, CASE_SECONDS, workers.count)
    end, count = time.monotonic() + seconds, 0
    while len(tried) > count:
        count = len(tried)
        run_batches(session, steps(end), report, CASE_SECONDS, workers.count)
    return [tried[case.id] for case in smallest.values()]

"""Searching random cases for failures, and shrinking each to a small one."""

import contextlib
import functools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from conformance import ids, limits
from conformance.arena import LAYOUTS
from conformance.bench import Bench
from conformance.case import Case, log_uniform
from conformance.numerics import FLOATS
from conformance.operations import OPERATIONS
from conformance.options import BLENDS
from conformance.results import Result
from conformance.runner import CASE_SECONDS, as_result, check
from conformance.workers import Crash, NotRun

SMALL = 2**16  # elements
SMALL_CASES_A_BATCH = 60
_DATA = ("typical",) * 6 + ("ties", "positive", "negative", "small", "nan")


def draw(chance: random.Random, operations: Sequence[str], least: int, most: int) -> Case:
    """A valid random case of about `least` to `most` elements."""
    while True:
        operation = OPERATIONS[chance.choice(operations)]
        size, backward = log_uniform(chance, most, least), chance.random() < 0.4
        dtype = chance.choice(FLOATS if size <= SMALL else ("float16", "float32", "float32"))
        case = operation.random_case(chance, dtype, backward, size)
        layouts = ["nchw"] * 6 + ["nhwc"] * 3 + (list(LAYOUTS)[:-2] if size <= SMALL else [])
        layout = chance.choice(layouts)
        other = layout if chance.random() < 0.85 else chance.choice(layouts)
        alpha, beta = chance.choice(BLENDS) if chance.random() < 0.2 else (1.0, 0.0)
        case = case.but(in_=layout, out=other, alpha=alpha, beta=beta, data=chance.choice(_DATA))
        with contextlib.suppress(ValueError):
            if (case := ids.validated(case)).cost <= 2 * most:
                return case


def _batches(seed: int, operations: Sequence[str], most: int, end: float) -> Iterator[list[str]]:
    """Small cases, medium ones, and the large planes on which 32-bit indices overflow."""
    chance = random.Random(seed)
    pooling = [name for name in operations if name == "pool"] or operations
    while time.monotonic() < end:
        kind = chance.random()
        if kind < 0.25 or most <= SMALL:
            yield [
                draw(chance, operations, 1, min(most, SMALL)).id for _ in range(SMALL_CASES_A_BATCH)
            ]
        elif kind < 0.5:
            yield [draw(chance, operations, SMALL, most).id]
        else:
            yield [draw(chance, pooling, most // 2, most).id]


def smaller(case: Case) -> Iterator[Case]:
    """Valid cases that are simpler in one respect."""

    def less(values: tuple[int, ...], least: int) -> Iterator[tuple[int, ...]]:
        for axis, n in enumerate(values):
            for value in sorted({least, n // 16, n // 2, n * 3 // 4, n * 15 // 16}):
                if least <= value < n:
                    yield (*values[:axis], value, *values[axis + 1 :])

    plain = {"alpha": 1.0, "beta": 0.0, "data": "typical", "in_": "nchw", "out": "nchw"}
    options = [case.but(**{name: value}) for name, value in plain.items()]  # type: ignore[arg-type]
    options += [case.but(in_="nchw", out="nchw"), replace(case, dtype="float32")]
    options += [case.but(shape) for shape in less(case.shape, 1)]
    if case.operation.name == "pool":
        options.append(case.but(ceil=False))
        for name, least in ("window", 1), ("stride", 1), ("padding", 0):
            options += [case.but(None, **{name: values}) for values in less(case[name], least)]
    for option in options:
        with contextlib.suppress(ValueError):
            if _weight(option := ids.validated(option)) < _weight(case):
                yield option


def _weight(case: Case) -> tuple[int, ...]:
    geometry = [case.options.get(name, ()) for name in ("window", "stride", "padding")]
    size = math.prod(case.shape)
    return size, case.id.count("/"), case.dtype != "float32", sum(map(sum, geometry))


def signature(result: Result) -> tuple[object, ...]:
    """What makes two failures the same for the hunt."""
    operation, mode, direction = result.id.split("/")[:3]
    if result.status == "known":
        return result.defects
    return operation, mode, direction, result.message.partition(":")[0]


def hunt(
    bench: Bench,
    seed: int,
    seconds: float,
    operations: Sequence[str],
    most: int,
    notify: Callable[[str], None],
) -> list[Result]:
    """Search for `seconds`, shrink for at most as long, and return one result for each failure.

    Every case that was tried goes into the bench's run.
    """
    run, workers, target = bench
    assert workers is not None
    tried: dict[str, Result] = {}
    smallest: dict[tuple[object, ...], Case] = {}
    started = time.monotonic()

    def report(case_id: str, outcome: Result | Crash | NotRun) -> None:
        result = as_result(case_id, target, outcome)
        if case_id not in tried:
            tried[case_id] = result
            run.cases.append(result)
        if result.status in ("fail", "crash", "known"):
            case, best = ids.parse(case_id), smallest.get(signature(result))
            if best is None:
                what = ", ".join(result.defects) or result.status
                notify(f"{time.monotonic() - started:.0f} s: {what}: {case_id}")
            if best is None or _weight(case) < _weight(best):
                smallest[signature(result)] = case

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

    function = functools.partial(check, target)
    # A gradient of twice `most` float32 elements has four tensors, each there twice and a bit.
    workers.count = max(1, min(workers.count, limits.available_memory() // (80 * most)))
    search = _batches(seed, operations, most, started + seconds)
    workers.run(function, search, report, CASE_SECONDS, workers.count)
    end, count = time.monotonic() + seconds, 0
    while len(tried) > count:
        count = len(tried)
        workers.run(function, steps(end), report, CASE_SECONDS, workers.count)
    return [tried[case.id] for case in smallest.values()]

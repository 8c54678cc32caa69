"""Judging a case on each of its engines.

The GPU screens them all against the CPU's expectation. It can only clear an engine, or find it
within a known defect's bound. Any other runs again alone, and is judged like any case.
"""

import dataclasses
import textwrap
from collections.abc import Sequence

import numpy as np

from conformance.cases.case import Case, Role
from conformance.cases.engines import Configuration, engine_of, pinned
from conformance.judging.arena import Arena
from conformance.judging.checks import finding_of, prepared, result_of, run_case
from conformance.judging.defect import suspects
from conformance.judging.finding import Finding
from conformance.results import Result
from conformance.targets.base import EngineTarget, Sighting

MOST_WORKSPACE = 2**32  # bytes
_TELLING_ERROR = 0.25  # where each term is 1 or -1
_DETAILED = 4  # engines in a message
_GRAVEST_FIRST = ("crash", "fail", "known", "pass", "unsupported")

Outcomes = Sequence[tuple[Configuration, Result]]


def run_engines(case: Case, target: EngineTarget) -> Result:
    try:
        candidates = target.candidates(case)
        fitting = [c for c in candidates if c.launchable.workspace <= MOST_WORKSPACE]
        arena = prepared(case)
        seen = target.screen(arena, lambda: _expect(arena), fitting) if fitting else []
    except NotImplementedError as reason:
        return Result(case.id, "unsupported", message=str(reason))
    except Exception as error:
        return result_of(case, target.name, [finding_of(error, target)])
    arena = Arena(case, fill=False)  # to free the memory
    judged: dict[object, Result] = {}
    outcomes = [
        (configuration, _judged(pinned(case, configuration), target, sightings, judged))
        for (configuration, _), sightings in zip(fitting, seen, strict=True)
        if sightings is not None
    ]
    reason_left = f"it needs a workspace of over {MOST_WORKSPACE >> 30} GiB"
    left_out = Result(case.id, "unsupported", message=reason_left)
    outcomes += [(c.configuration, left_out) for c in candidates if c not in fitting]
    return merged(case.id, outcomes)


def _expect(arena: Arena) -> None:
    """Put the correctly rounded results into the outputs."""
    case, operation = arena.case, arena.case.operation
    inputs = {name: a for name, a in arena.arrays.items() if Role.IN in case.tensors[name].role}
    with np.errstate(all="ignore"):
        for name in case.outputs:
            output, format = arena.arrays[name], case.tensors[name].format
            for box in operation.boxes(case, name):
                estimate = operation.estimate(case, inputs, box, name)
                output[box] = format.rounded(operation.stored(case, estimate, output[box]).value)


def _judged(
    case: Case, target: EngineTarget, sightings: list[Sighting], judged: dict[object, Result]
) -> Result:
    """`judged` holds the CPU's verdicts so far. Equal bits from one engine need only one."""
    if not sightings:
        return run_case(case, target)
    tolerance = case.operation.tolerance(case)
    error, strays = max(run.error for run in sightings), sum(run.strays for run in sightings)
    varies = len(set(sightings)) > 1 and case.operation.is_repeatable(case)
    if not strays and not varies and error <= (tolerance or 0):
        if error > _TELLING_ERROR:
            reason = f"its bound of {tolerance:.2g} and error of {error:.2g} would hide a lost term"
            return Result(case.id, "unsupported", message=reason)
        return Result(case.id, "pass", error=None if error else 0.0)
    for defect in [] if strays or varies else suspects(case, target.name):
        if defect.tolerance and error <= (defect.tolerance(case) or 0):
            message = f"off by up to {error:.2g}, where its notes allow {tolerance:.2g}"
            return Result(case.id, "known", defects=(defect.name,), message=message)
    if (key := (engine_of(case), case.notes, *sightings)) not in judged:
        judged[key] = run_case(case, target)
    result = dataclasses.replace(judged[key], id=case.id)
    # Rounding to the nearest value at most doubles the distance from a representable one.
    is_surely_wrong = strays or varies or (tolerance is not None and error > 2 * tolerance)
    if result.status == "pass" and is_surely_wrong:
        how = "wrote out of bounds" if strays else "varied" if varies else f"was off by {error:g}"
        finding = Finding("unrepeatable", f"it {how} among the other engines, and not alone")
        return result_of(case, target.name, [finding])
    return result


def merged(case_id: str, outcomes: Outcomes) -> Result:
    """One result for all of a case's engines. The gravest one gives the status."""
    if not outcomes:
        return Result(case_id, "unsupported", message="no engine takes this case")
    ordered = sorted(outcomes, key=lambda outcome: _GRAVEST_FIRST.index(outcome[1].status))
    results = [result for _, result in ordered]
    unfinished = [result for result in results if result.not_run]
    if unfinished and results[0].status not in ("crash", "fail"):
        return dataclasses.replace(unfinished[0], id=case_id)
    tested = [result for result in results if result.status != "unsupported"]
    errors = [result.error for result in tested if result.error is not None]
    return Result(
        case_id,
        results[0].status,
        error=max(errors, default=None),
        defects=tuple(dict.fromkeys(name for result in tested for name in result.defects)),
        kinds=tuple(dict.fromkeys(kind for result in tested for kind in result.kinds)),
        message=_described(ordered) if tested else results[0].message,
        engine_runs=len(tested),
        at_fault=tuple(result for result in tested if result.status != "pass"),
    )


def _described(outcomes: Outcomes) -> str:
    """Name each engine that did not pass. Only the first few get their findings in full."""
    lines = []
    for count, (configuration, result) in enumerate(o for o in outcomes if o[1].status != "pass"):
        gist = ", ".join(result.defects or result.kinds) or f"not judged, as {result.message}"
        lines.append(f"{configuration}: {gist}")
        if count < _DETAILED and result.status != "unsupported":
            lines.append(textwrap.indent(result.message, "  "))
    return "\n".join(lines)

"""Judging a case on each of its engines.

Where results are exact, the GPU screens them all against the CPU's expectation. It can only clear
an engine, or find it within a known defect's bound. Any other runs alone, and the CPU judges it.
"""

import dataclasses
import math
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from conformance.cases.case import Arrays, Case, Role
from conformance.cases.engines import Configuration, Reach, engine_of, pinned
from conformance.judging.arena import Arena
from conformance.judging.checks import finding_of, prepared, result_of, run_case
from conformance.judging.defect import Severity, suspects
from conformance.judging.finding import Finding
from conformance.results import Result
from conformance.targets.base import Candidate, EngineTarget, Sighting

MOST_WORKSPACE = 2**32  # bytes
_TELLING_ERROR = 0.25  # where each term is 1 or -1
_SCATTER = 8  # of the worst error, from run to run, where sums come in any order
_DETAILED = 4  # engines in a message
_GRAVEST_FIRST = ("crash", "fail", "known", "pass", "unsupported")

Outcomes = Sequence[tuple[Configuration, Result]]


def run_engines(case: Case, target: EngineTarget) -> Result:
    try:
        candidates = target.candidates(case)
        fitting = [c for c in candidates if c.launchable.workspace <= MOST_WORKSPACE]
        seen, expected = _screened(case, target, fitting)
    except NotImplementedError as reason:
        return Result(case.id, "unsupported", message=str(reason))
    except Exception as error:
        return result_of(case, target.name, [finding_of(error, target)])
    judge = _Judge(target, expected)
    outcomes = [
        (configuration, judge.result(pinned(case, configuration), sightings))
        for (configuration, _), sightings in zip(fitting, seen, strict=True)
        if sightings is not None
    ]
    if _reaches(outcomes) == {Reach.LEGACY} != _reaches(fitting):
        finding = Finding("refused", "each engine of the graph API declined at its launch")
        return result_of(case, target.name, [finding])
    reason_left = f"it needs a workspace of over {MOST_WORKSPACE >> 30} GiB"
    left_out = Result(case.id, "unsupported", message=reason_left)
    outcomes += [(c.configuration, left_out) for c in candidates if c not in fitting]
    return merged(case.id, outcomes)


def _screened(
    case: Case, target: EngineTarget, candidates: Sequence[Candidate]
) -> tuple[list[list[Sighting] | None], Arrays]:
    """What the GPU saw of each candidate, and the expected outputs if any differed from them."""
    if not candidates or not case.operation.is_screened:
        return [[] for _ in candidates], {}
    arena = prepared(case)
    seen = target.screen(arena, lambda: _expect(arena), candidates)
    differs = any(run.error or run.strays for sightings in seen for run in sightings or ())
    return seen, {name: arena.arrays[name].copy("K") for name in case.outputs if differs}


def _reaches(pairs: Sequence[tuple[Configuration, object]]) -> set[Reach]:
    return {configuration.reach for configuration, _ in pairs}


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


class _Judge:
    """The verdicts on one case's configurations."""

    def __init__(self, target: EngineTarget, expected: Arrays) -> None:
        self._target, self._expected = target, expected
        self._verdicts: dict[object, Result] = {}  # equal bits from one engine need only one

    def result(self, case: Case, sightings: list[Sighting]) -> Result:
        if not sightings:
            return run_case(case, self._target)
        error, misdeed = max(run.error for run in sightings), ""
        if any(run.strays for run in sightings):
            misdeed = "wrote out of bounds"
        elif len(set(sightings)) > 1 and case.operation.is_repeatable(case):
            misdeed = "varied"
        elif cleared := self._cleared(case, error):
            return cleared
        causes = [defect.name for defect in suspects(case, self._target.name)]
        if (key := (engine_of(case), case.notes, *causes, *sightings)) not in self._verdicts:
            self._verdicts[key] = self._alone(case, error, misdeed)
        return dataclasses.replace(self._verdicts[key], id=case.id)

    def _cleared(self, case: Case, error: float) -> Result | None:
        """The verdict that the GPU's worst error is enough for."""
        if not error:
            return Result(case.id, "pass", error=0.0)
        if (own := case.operation.tolerance(case)) is None:
            return None
        known = [(d.name, d.tolerance) for d in suspects(case, self._target.name) if d.tolerance]
        for name, bound in [("", own), *((name, of(case) or 0) for name, of in known)]:
            if _TELLING_ERROR < error <= bound:
                reason = f"its bound of {bound:.2g} and error of {error:.2g} would hide a lost term"
                return Result(case.id, "unsupported", message=reason)
            if error <= bound and name:
                message = f"off by up to {error:.2g}, where its notes allow {own:.2g}"
                return Result(case.id, "known", defects=(name,), message=message)
            if error <= bound:
                return Result(case.id, "pass")
        return None

    def _alone(self, case: Case, error: float, misdeed: str) -> Result:
        """The CPU's verdict on another run. It cannot undo what the GPU has seen."""
        explained = [0.0]

        def measure(outputs: Arrays) -> list[Finding]:
            with np.errstate(all="ignore"):
                explained.extend(_like_errors(case, outputs, self._expected))
            return []

        result = run_case(case, self._target, also=measure)
        severities = {d.severity for d in case.operation.defects if d.name in result.defects}
        if result.status == "fail" or severities - {Severity.ACCURACY}:
            return result
        if not misdeed and error > max(explained):
            misdeed = f"was off by {error:g}" if math.isfinite(error) else "failed or gave NaN"
        finding = Finding("unrepeatable", f"it {misdeed} among the other engines, and not alone")
        return result_of(case, self._target.name, [finding]) if misdeed else result


def _like_errors(case: Case, outputs: Arrays, expected: Arrays) -> Iterator[float]:
    """For each box, the most by which another run could differ and still be like this one."""
    for name, wanted in expected.items():
        for box in case.operation.boxes(case, name):
            actual, exact = outputs[name][box].astype(float), wanted[box].astype(float)
            last_bits = case.tensors[name].format.unit * abs(exact).max()
            yield np.nan_to_num(_SCATTER * (abs(actual - exact).max() + last_bits), nan=np.inf)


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
    return dataclasses.replace(
        merged_statuses(case_id, results),
        judged=tuple(engine.name for engine, result in ordered if result.status != "unsupported"),
        message=_described(ordered) if tested else results[0].message,
        engine_runs=len(tested),
        engines_left=len(results) - len(tested),
        at_fault=tuple(result for result in tested if result.status != "pass"),
    )


def merged_statuses(case_id: str, results: Sequence[Result]) -> Result:
    """The gravest status, the worst error, and all the defects and kinds of failure."""
    return Result(
        case_id,
        min((result.status for result in results), key=_GRAVEST_FIRST.index),
        error=max((r.error for r in results if r.error is not None), default=None),
        defects=tuple(dict.fromkeys(name for result in results for name in result.defects)),
        kinds=tuple(dict.fromkeys(kind for result in results for kind in result.kinds)),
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

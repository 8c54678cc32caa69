"""What a run comes to: its exit code, and the line that every report leads with."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from conformance.cases import ids
from conformance.cases.grammar import split
from conformance.judging.defect import Severity
from conformance.operations import DEFECTS
from conformance.reports import counted
from conformance.results import Exit, Result, Run
from conformance.results.grouping import group

UNKNOWN_SEVERITY = "unknown severity"  # a later release's defect, which may be of the worst kind
_GRAVEST_FIRST = [Severity.WRONG_VALUE, UNKNOWN_SEVERITY, Severity.CRASH, Severity.ACCURACY]
_LONGEST_REASON = 200  # characters


class Verdict(NamedTuple):
    code: Exit
    headline: str
    remarks: list[str]
    has_reservations: bool  # the exit code is 0, and yet the target cannot be said to conform

    def __str__(self) -> str:
        return " ".join([self.headline, *self.remarks])


def severity(defect: str) -> str:
    return DEFECTS[defect].severity if defect in DEFECTS else UNKNOWN_SEVERITY


def gave_no_output(result: Result) -> bool:
    """Whether the call crashed or was refused. Running it again would only hold up the GPU."""
    is_known = Severity.CRASH in map(severity, result.defects)
    return is_known or result.status == "crash" or bool({"crash", "refused"} & set(result.kinds))


def is_grave(result: Result) -> bool:
    """Whether a result shows a wrong value or a crash, known or not."""
    is_only_inexact = all(severity(name) == Severity.ACCURACY for name in result.defects)
    return result.status in ("fail", "crash") or not is_only_inexact


def _gravest_first(defects: Iterable[str]) -> list[str]:
    return sorted(defects, key=lambda name: _GRAVEST_FIRST.index(severity(name)))


def name_defects(result: Result) -> str:
    return ", ".join(f"{name} ({severity(name)})" for name in _gravest_first(result.defects))


def defects_seen(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The results that showed each known defect, the gravest defect first."""
    seen: dict[str, list[Result]] = {}
    for result in results:
        for name in result.defects or (["unnamed"] if result.status == "known" else []):
            seen.setdefault(name, []).append(result)
    return {name: seen[name] for name in _gravest_first(seen)}


def by_reason(results: Iterable[Result]) -> list[list[Result]]:
    """Group results, the commonest reason first. Reasons that differ only in numbers are one."""
    groups = group(results, lambda result: re.sub(r"\b\d+\b", "", reason(result)))
    return sorted(groups.values(), key=len, reverse=True)


def reason(result: Result) -> str:
    return result.message.partition("\n")[0] or "no reason given"


def _of_audit(run: Run) -> Verdict:
    def calls(results: Iterable[Result]) -> int:
        return sum(result.calls for result in results)

    total, missed = calls(run.cases), calls(r for r in run.cases if r.not_run)
    coverage = f"{total - missed:,} of {counted(total, 'call')} checked"
    coverage += f" ({len(run.cases):,} distinct)."
    at_risk, code = calls(result for result in run.cases if result.risks), Exit.NOT_TESTED
    if failed := calls(filter(run.is_failure, run.cases)):
        code, headline = Exit.FAILED, f"FAILED in {counted(failed, 'call')}. {coverage}"
    elif not total:
        headline = "NOTHING TESTED: there was no call in which cuDNN computes."
    elif missed or run.untested or not run.complete:
        headline = f"{'INCOMPLETE' if run.complete else 'INTERRUPTED'}: {coverage}"
    else:
        code, headline = Exit.CONFORMS, f"{'RIGHT, WITH RISKS' if at_risk else 'RIGHT'}: {coverage}"
    remarks = []
    if trials := sum(result.trials for result in run.cases):
        judged = trials - sum(result.trials_left for result in run.cases)
        remarks.append(f"So were {judged:,} of {trials:,} trials in the framework's engine search.")
    if failed and not run.complete:
        remarks.append("The audit was interrupted.")
    if at_risk:
        remarks.append(f"Extreme data or another engine would spoil {counted(at_risk, 'call')}.")
    if inexact := calls(result for result in run.cases if result.status == "known"):
        remarks.append(f"A known defect costs accuracy in {counted(inexact, 'call')}.")
    remarks += _count_engines(run.cases) + [run.untested] * bool(run.untested)
    return Verdict(code, headline, remarks, code == Exit.CONFORMS and bool(at_risk or inexact))


def verdict_of(run: Run) -> Verdict:
    if run.is_audit:
        return _of_audit(run)
    results, defects = run.results, defects_seen(run.results)
    counts = Counter(result.status for result in results)
    passed, tested = counts["pass"], len(results) - counts["unsupported"]
    not_run = [result for result in results if result.not_run]
    declined = [r for r in results if r.status == "unsupported" and not r.not_run]
    share = f"{passed:,}" if passed == tested else f"{passed:,} of {tested:,}"
    passes = f"{share} passed on {run.target}."
    remarks, code, has_reservations = [], Exit.NOT_TESTED, False

    if failed := sum(map(run.is_failure, results)):
        code, headline = Exit.FAILED, f"FAILED: {failed:,} of {tested:,} on {run.target}."
        remarks += [] if run.complete else ["The run was interrupted."]
    elif not run.complete:
        headline = f"INTERRUPTED after {tested:,} on {run.target}."
    elif not tested:
        headline = f"NOTHING TESTED on {run.target}."
    elif not_run:
        headline = f"INCOMPLETE: {passes}"
    else:
        reservation = _reservation(defects, passed, results)
        code, headline = Exit.CONFORMS, f"{reservation or 'CONFORMS'}: {passes}"
        has_reservations = bool(reservation)

    if not_run:
        remarks.append(f"{counted(len(not_run), 'case')} could not run{_why(not_run)}")
    if defects:
        remarks.append(_count_defects(defects))
    remarks += _count_accepted(run) + _count_engines(results)
    if declined:
        part = f"{len(declined):,} of {len(results):,} ({_percent(len(declined), len(results))})"
        remarks.append(f"Declined {part}{_why(declined)}")
    return Verdict(code, headline, remarks + [run.untested] * bool(run.untested), has_reservations)


def _reservation(defects: Iterable[str], passed: int, results: list[Result]) -> str | None:
    """What a run with no failure says in place of CONFORMS, if it has not earned that word."""
    has_accepted = any(result.accepted_by for result in results)
    if not (passed or has_accepted) or any(severity(n) != Severity.ACCURACY for n in defects):
        return "NOTHING NEW"
    tested = [result for result in results if result.status != "unsupported"]
    lacks_a_function = _functions(tested) != _functions(results)
    if lacks_a_function or 2 * len(tested) <= len(results):
        return "PARTLY TESTED"
    return "DEVIATIONS ACCEPTED" if has_accepted else None


def _functions(results: list[Result]) -> set[tuple[str, ...]]:
    """Each operation and direction that the results are for."""
    parts = (split(result.id) for result in results)
    return {(part.operation, part.direction) for part in parts if part.direction}


def _count_defects(defects: dict[str, list[Result]]) -> str:
    cases = len({result.id for results in defects.values() for result in results})
    counts = Counter(map(severity, defects))
    shown = [kind for kind in _GRAVEST_FIRST if counts[kind] or kind != UNKNOWN_SEVERITY]
    kinds = ", ".join(f"{counts[kind]:,} {kind}" for kind in shown)
    return (
        f"{counted(cases, 'case')} showed {counted(len(defects), 'known cuDNN defect')}: {kinds}."
    )


def _count_accepted(run: Run) -> list[str]:
    excused, remarks = run.accepted().values(), []
    if cases := sum(map(len, excused)):
        remarks.append(f"Accepted {counted(cases, 'case')} beyond the suite's bounds.")
    if idle := sum(not results for results in excused):
        remarks.append(f"{counted(idle, 'limit')} of --accept excused nothing.")
    return remarks


def _count_engines(results: list[Result]) -> list[str]:
    if not (cases := [result for result in results if result.engine_runs]):
        return []
    runs = counted(sum(result.engine_runs for result in cases), "engine run")
    remark = f"{counted(len(cases), 'case')} had {runs}"
    if left := sum(result.engines_left for result in cases):
        remark += f", and {left:,} that could not be judged"
    if sampled := sum(ids.is_sample(result.id) for result in cases):
        remark += f"; {sampled:,} left out engines that compile at run time (--all-engines)"
    return [f"{remark}."]


def _why(results: list[Result]) -> str:
    commonest, *others = by_reason(results)
    text = reason(commonest[0])[:_LONGEST_REASON].removesuffix(".")
    text += "" if text.endswith("?") else "."
    return f", {len(commonest):,} of them for one reason: {text}" if others else f": {text}"


def _percent(part: int, whole: int) -> str:
    """Never rounds some to none, or most to all."""
    if 100 * part < whole:
        return "under 1%"
    return f"{100 * part // whole}%"

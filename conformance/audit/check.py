"""Checking a program's calls. Each gives one result, from several cases.

The engines that the program used decide its status, on ordinary data. Whatever needs extreme data
or another engine is a risk.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from conformance.audit.calls import Call
from conformance.cases import catalog, ids
from conformance.cases.case import Case
from conformance.cases.engines import FIRST, OFFERED, has_engines
from conformance.judging.engines import merged_statuses
from conformance.results import Result
from conformance.results.verdict import is_grave, reason
from conformance.running import measure, runner
from conformance.running.session import Session

Results = Mapping[str, Result]


class _Plan(NamedTuple):
    """The ids that check one call."""

    call: Call
    decisive: list[str]  # without these, the call is unchecked
    ordinary: list[str]
    extreme: list[str]
    offered: list[str]
    trials: dict[str, str]  # by engine
    too_costly: list[str]  # patterns, for their reference

    @property
    def certain(self) -> list[str]:
        return self.ordinary + self.extreme + self.offered


def _plan(call: Call) -> _Plan:
    case = ids.parse(call.id)
    ordinary, extreme = case.operation.audit_data(case)
    is_open = has_engines(case) and not case["engine"]  # a legacy call names its algorithm
    used = call.engines or [FIRST if is_open else case.options.get("engine") or ""]
    # Where the GPU screens the engines, the CPU would be far too slow on so many.
    for_others = ordinary[:1] + extreme[: not case.operation.is_screened]
    on_used = {pattern: _variants(case, used, [pattern]) for pattern in ordinary + extreme}
    return _Plan(
        call,
        on_used[ordinary[0]],
        [case_id for pattern in ordinary for case_id in on_used[pattern]],
        [case_id for pattern in extreme for case_id in on_used[pattern]],
        _variants(case, [OFFERED] * is_open, for_others),
        {e: _variants(case, [e], ordinary[:1])[0] for e in call.trials if e not in call.engines},
        [pattern for pattern, found in on_used.items() if not found],
    )


def _variants(case: Case, engines: Sequence[str], patterns: Sequence[str]) -> list[str]:
    found = []
    for engine in engines:
        for pattern in patterns:
            with contextlib.suppress(ValueError):  # real values cost a reference more
                found.append(ids.validated(case.but(data=pattern, engine=engine or None)).id)
    return found


def unchecked(call: Call, why: str) -> Result:
    return Result(call.id, "unsupported", message=why, not_run=True, calls=call.count)


def check(session: Session, calls: Sequence[Call], advance: Callable[[], None]) -> None:
    """Give the session's run a result for each call, the gravest first."""
    plans, run = [_plan(call) for call in calls if not call.reason], session.run

    def tried(case_ids: Iterable[str]) -> Results:
        if wanted := list(case_ids):
            sizes = catalog.select(wanted)
            runner.run_cases(session, sizes, runner.CASE_SECONDS, advance)
        return {result.id: result for result in run.cases}

    try:
        results = tried(case_id for plan in plans for case_id in plan.certain)
        tried(plan.trials[engine] for plan in plans for engine in _untried(plan, results))
    finally:
        results = {result.id: result for result in run.cases}
        run.cases = [_result(plan, results) for plan in plans]
        run.cases += [unchecked(call, call.reason) for call in calls if call.reason]
    measure.measure(session, {plan.call.id: plan.call.engines for plan in plans})
    run.cases.sort(key=lambda r: (not run.is_failure(r), not r.not_run, not r.risks))


def _untried(plan: _Plan, results: Results) -> list[str]:
    """The engines of the framework's search that no case has judged."""
    found = (results.get(case_id) for case_id in [*plan.offered[:1], *plan.trials.values()])
    judged = {engine for result in found if result for engine in result.judged}
    return [engine for engine in plan.trials if engine not in judged]


def _result(plan: _Plan, results: Results) -> Result:
    call = plan.call

    def found(case_ids: Iterable[str]) -> list[Result]:
        return [results[case_id] for case_id in case_ids if case_id in results]

    own, everything = found(plan.ordinary), found([*plan.certain, *plan.trials.values()])
    faults = list(_faults(own))
    gaps = [r.message for r in found(plan.decisive) if r.status == "unsupported"]
    gaps += ["the audit was interrupted" for key in plan.decisive if key not in results]
    result = unchecked(call, gaps[0]) if gaps else Result(call.id, "pass", calls=call.count)
    if (grave := list(filter(is_grave, faults))) or (faults and not gaps):
        result = replace(merged_statuses(call.id, grave or faults), calls=call.count)
        result.message = f"{(grave or faults)[0].id}\n{(grave or faults)[0].message}"
    if grave and result.status == "known":  # it is this program's, and so no excuse
        result.status = "crash" if grave[0].message.startswith("crash") else "fail"
    result.at_fault, result.assumed = tuple(faults), call.assumed
    result.risks = tuple(_risks(found(plan.extreme), everything[len(own) :], faults))
    result.engine_runs = sum(r.engine_runs or r.status != "unsupported" for r in everything)
    result.engines_left = sum(r.engines_left or r.status == "unsupported" for r in everything)
    if result.status == "pass":
        result.message = "\n".join(_left_out(plan, own + found(plan.extreme)))
    result.trials = sum(call.trials.values())
    result.trials_left = sum(call.trials[engine] for engine in _untried(plan, results))
    return result


def _left_out(plan: _Plan, on_own_engines: list[Result]) -> Iterator[str]:
    yield from (f"data={name}: its reference would take too long" for name in plan.too_costly)
    for result in on_own_engines:
        if result.status == "unsupported":
            yield f"data={ids.parse(result.id)['data']}: {reason(result).partition(': try ')[0]}"


def _faults(results: Iterable[Result]) -> Iterator[Result]:
    """Under ids that pin their engines."""
    for result in results:
        if result.status not in ("pass", "unsupported"):
            is_explained = any(fault.status == result.status for fault in result.at_fault)
            yield from result.at_fault if is_explained else (result, *result.at_fault)


def _risks(extreme: list[Result], others: list[Result], own: list[Result]) -> Iterator[Result]:
    """One for each engine and cause. Another engine's last digits are not worth a warning."""
    told = set(map(_cause, own))
    on_own_engines = [(fault, "the engine that the call gets") for fault in _faults(extreme)]
    rivals = [(fault, "an engine that it might get another time") for fault in _faults(others)]
    for fault, engine in on_own_engines + [pair for pair in rivals if is_grave(pair[0])]:
        if _cause(fault) not in told:
            told.add(_cause(fault))
            data = ids.parse(fault.id)["data"]
            yield replace(fault, message=f"with data={data}, on {engine}\n{fault.message}")


def _cause(fault: Result) -> tuple[object, ...]:
    return ids.engine_number(fault.id), fault.defects, fault.kinds

"""What every report of an audit leads with: what reaches the program, the gravest first."""

import shlex
from typing import NamedTuple

from conformance.audit import remedies
from conformance.cases import ids
from conformance.cases.grammar import UNCHECKED, split
from conformance.operations import DEFECTS
from conformance.reports import counted
from conformance.results import Result, Run
from conformance.results.grouping import group
from conformance.results.verdict import name_defects

WRONG, CRASH = GRAVE = "WRONG", "CRASH"
NOT_CHECKED, RISK, INEXACT = "NOT CHECKED", "RISK", "INEXACT"
LEFT_OUT, ASSUMED = "LEFT OUT", "ASSUMED"


class Item(NamedTuple):
    label: str
    title: str
    details: list[str]


def items(run: Run) -> list[Item]:
    failed = [result for result in run.cases if result.status in ("fail", "crash")]
    found = [
        Item(CRASH if r.status == "crash" else WRONG, _title(r), _details(r, r.message))
        for r in failed
    ]
    found += [Item(NOT_CHECKED, _title(r), [r.message]) for r in run.cases if r.not_run]
    risks = [(call, risk) for call in run.cases for risk in call.risks]
    found += map(_risk, group(risks, lambda pair: _cause(pair[1])).values())
    inexact = [result for result in run.cases if result.status == "known"]
    for alike in group(inexact, lambda result: result.defects).values():
        found.append(Item(INEXACT, _titles(alike), _summaries(alike[0])))
    partly = [result for result in run.cases if result.status == "pass" and result.message]
    for message, alike in group(partly, lambda result: result.message).items():
        found.append(Item(LEFT_OUT, _titles(alike), message.splitlines()))
    for text in dict.fromkeys(text for result in run.cases for text in result.assumed):
        alike = [result for result in run.cases if text in result.assumed]
        found.append(Item(ASSUMED, _titles(alike), [f"The log does not say that {text}."]))
    return found


def advice(run: Run) -> list[str]:
    errata = "With --errata FILE, the audit writes rules that keep PyTorch off these engines."
    return [errata] * remedies.has_rules(run) + remedies.advice(run)


def _title(call: Result) -> str:
    parts = split(call.id)
    name = parts.rest[0] if parts.operation == UNCHECKED and parts.rest else call.id
    return f"{name} ({counted(call.calls, 'call')})"


def _titles(calls: list[Result]) -> str:
    first, *others = {call.id: call for call in calls}.values()
    return _title(first) + (f" and {len(others):,} more" if others else "")


def _cause(risk: Result) -> tuple[object, ...]:
    need = risk.message.partition("\n")[0]
    return split(risk.id).family, need, risk.defects or (risk.kinds, ids.engine_number(risk.id))


def _risk(alike: list[tuple[Result, Result]]) -> Item:
    risk = alike[0][1]
    need, _, message = risk.message.partition("\n")
    engines = ", ".join(
        dict.fromkeys(filter(None, (ids.engine_number(other.id) for _, other in alike)))
    )
    details = [f"{need.capitalize()}{f': {engines}' if engines else ''}."]
    details += _details(risk, f"{risk.id}\n{message}")
    return Item(RISK, _titles([call for call, _ in alike]), details)


def _details(fault: Result, message: str) -> list[str]:
    """A message's first line is the id that shows the fault."""
    case_id, *lines = message.split("\n")
    command = shlex.join(["cudnn-conformance", "reproduce", case_id, "-o", "bug.cu"])
    return [*_summaries(fault), *lines, f"For a report to NVIDIA: {command}"]


def _summaries(fault: Result) -> list[str]:
    known = " ".join(DEFECTS[name].summary for name in fault.defects if name in DEFECTS)
    return [f"Known defect {name_defects(fault)}: {known}"] if fault.defects else []

"""Running one case on a target, and deciding its status."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from conformance.cases.case import Arrays, Case, Role
from conformance.cases.operation import Chain
from conformance.judging.arena import Arena, side_effects
from conformance.judging.defect import suspects
from conformance.judging.finding import Finding, FindingError
from conformance.judging.judge import Tally, digest
from conformance.results import Result, Status, worst_deviation
from conformance.targets import CUDNN_TARGETS
from conformance.targets.base import (
    ArenaMemoryError,
    StrayWriteError,
    Target,
    stop_if_context_is_lost,
)
from cudnn_ctypes import StatusError


def run_case(
    case: Case,
    target: Target,
    inputs: Arrays | None = None,
    also: Callable[[Arrays], list[Finding]] = lambda outputs: [],
) -> Result:
    """Run and judge a case. An example brings its own `inputs`, and checks of its own in `also`."""
    with np.errstate(all="ignore"):
        chain = case.operation.chain(case) if inputs is None else None
    if chain:
        return _chained(chain, case, target)
    try:
        for name in case.outputs:
            case.tensors[name].format.exact  # noqa: B018  (raises where it cannot be judged)
        with np.errstate(all="ignore"):
            inputs = inputs or case.operation.inputs_with(case, partial(outputs_of, target))
        before, inputs = prepared(case, inputs), None
        after = before.copy()
        findings = attempt(target, case, after)
    except NotImplementedError as reason:
        return Result(case.id, "unsupported", message=str(reason))
    except FindingError as error:
        findings = [error.finding]
    if findings:
        return _controlled(result_of(case, target.name, findings), case, target)
    outputs = {name: after.arrays[name] for name in case.outputs}
    read = {name: a for name, a in before.arrays.items() if Role.IN in case.tensors[name].role}
    tallies = [Tally(case, target.name, name) for name in outputs]
    for tally in tallies:
        tally.add(read, outputs[tally.output], before.arrays[tally.output])
        findings += tally.findings()
    first = digest(*outputs.values())
    findings += also(outputs) + side_effects(before, after, after.regions)
    repeatable = case.operation.is_repeatable(case)
    if repeatable:
        after.memory[:] = before.memory
        findings += _second_call(target, case, before, after, first, {f.kind for f in findings})
    if not findings and (reason_to_decline := _shows_nothing(tallies)):
        return Result(case.id, "unsupported", message=reason_to_decline)
    findings += case.operation.faults_of_choices(case, read)
    defects = {name: text for tally in tallies for name, text in tally.defects.items()}
    result = _controlled(result_of(case, target.name, findings, defects), case, target)
    result.error = max(tally.error for tally in tallies)
    stable = repeatable and all(finding.kind != "unrepeatable" for finding in findings)
    result.digest = first if stable else None
    return result


def outputs_of(target: Target, case: Case, inputs: Arrays) -> Arrays:
    """What a target computes, unjudged. Raises `FindingError` if the call itself goes wrong."""
    arena = prepared(case, inputs)
    for finding in attempt(target, case, arena):
        raise FindingError(finding)
    return {name: arena.arrays[name] for name in case.outputs}


def _shows_nothing(tallies: Sequence[Tally]) -> str | None:
    """Why meeting the bounds would say too little. The first output is the main one."""
    if not tallies[0].judged:
        return "nothing is promised for these inputs"
    if any(0 < tally.judged <= tally.inconclusive and not tally.defects for tally in tallies):
        advice = "try shorter ones, or data=positive where there is such"
        return f"the error bound of these sums is near their size: {advice}"
    return None


def _chained(chain: Chain, case: Case, target: Target) -> Result:
    """Run the earlier call, and give its outputs to the case. Both must be right."""
    fed = {}

    def keep(outputs: Arrays) -> list[Finding]:
        fed.update({name: outputs[source].copy() for name, source in chain.feeds.items()})
        return []

    earlier = run_case(chain.case, target, chain.inputs, keep)
    # A deviation may be accepted later, and must not hide what the second call does.
    if (earlier.status == "fail" and not earlier.deviation) or not fed:
        return replace(earlier, id=case.id, error=None, digest=None)
    with np.errstate(all="ignore"):
        inputs = case.operation.inputs(case)
    result = run_case(case, target, inputs | fed)
    if earlier.deviation and result.status != "unsupported":
        failed = [earlier, *[result] * (result.status == "fail")]
        return Result(
            case.id,
            "fail",
            kinds=tuple(dict.fromkeys(kind for part in failed for kind in part.kinds)),
            message="\n".join(part.message for part in failed),
            deviation=worst_deviation(part.deviation for part in failed),
        )
    if earlier.status == "known" and result.status != "fail":
        result.status = "known"
        result.defects = tuple(dict.fromkeys(earlier.defects + result.defects))
        result.message = f"{earlier.message}\n{result.message}".rstrip()
    return result


def _controlled(result: Result, case: Case, target: Target) -> Result:
    """A failure is not a defect's if it is still there without the defect's cause."""
    for defect in case.operation.defects:
        if defect.control and defect.name in result.defects:
            control = defect.control(case)
            if control.id != case.id and (other := run_case(control, target)).status == "fail":
                message = f"{result.message}\n{control.id} fails too"
                return Result(case.id, "fail", kinds=other.kinds, message=message)
    return result


def _second_call(
    target: Target, case: Case, before: Arena, after: Arena, first: str, seen: set[str]
) -> list[Finding]:
    try:
        findings = attempt(target, case, after)
    except NotImplementedError:
        findings = []
    if digest(*(after.arrays[name] for name in case.outputs)) != first:
        findings.append(Finding("unrepeatable", "the same call gave other bits a second time"))
    return findings + [f for f in side_effects(before, after, after.regions) if f.kind not in seen]


def prepared(case: Case, inputs: Arrays | None = None) -> Arena:
    """A case's memory as the target first sees it."""
    arena = Arena(case)
    with np.errstate(all="ignore"):
        for name, tensor in case.tensors.items():
            if tensor.role == Role.BOTH and not tensor.replaces:
                arena.arrays[name][...] = case.draw(name, tensor.shape, format=tensor.format)
        for name, values in (inputs or case.operation.inputs(case)).items():
            arena.arrays[name][...] = values
    return arena


def attempt(target: Target, case: Case, arena: Arena, outputs_only: bool = False) -> list[Finding]:
    """Call the target. NotImplementedError passes through; any other exception is a finding."""
    try:
        with np.errstate(all="ignore"):
            target.run(case, arena, outputs_only)
    except NotImplementedError:
        raise
    except (Exception, SystemExit) as error:
        return [finding_of(error, target)]
    return []


def finding_of(error: BaseException, target: Target) -> Finding:
    """What a target's exception says of it. Those that say nothing are raised again."""
    if isinstance(error, MemoryError if target.works_on_a_copy else ArenaMemoryError):
        raise error  # the memory that ran out is the suite's own
    stop_if_context_is_lost(error)
    if isinstance(error, StatusError):
        return Finding("refused", str(error))
    if isinstance(error, StrayWriteError):
        return Finding("stray-write", str(error))
    return Finding("exception", "".join(traceback.format_exception(error)).rstrip())


def result_of(
    case: Case, target: str, findings: Sequence[Finding], defects: dict[str, str] | None = None
) -> Result:
    """A case is `known` only if a recorded defect accounts for each of its findings."""
    seen, unexplained = dict(defects or {}), []
    for finding in findings:
        matches = [defect for defect in suspects(case, target) if defect.explains(case, finding)]
        if matches:
            seen.setdefault(matches[0].name, str(finding))
        else:
            unexplained.append(finding)
    if unexplained:
        result = failure(case.id, unexplained)
        if target not in CUDNN_TARGETS:  # their judging may stop at the first failure
            result.deviation = worst_deviation(finding.deviation for finding in findings)
        return result
    if seen:
        return Result(case.id, "known", defects=tuple(seen), message="\n".join(seen.values()))
    return Result(case.id, "pass")


def failure(case_id: str, findings: Sequence[Finding]) -> Result:
    status: Status = "crash" if findings[0].kind == "crash" else "fail"
    kinds = tuple(dict.fromkeys(finding.kind for finding in findings))
    return Result(case_id, status, kinds=kinds, message="\n".join(map(str, findings)))

"""Running one case on a target, and deciding its status."""

import traceback
from collections.abc import Callable, Sequence

import numpy as np

from conformance.arena import Arena
from conformance.case import Arrays, Case
from conformance.defects import DEFECTS, suspects
from conformance.defects.signature import Finding
from conformance.judge import Tally, digest
from conformance.numerics import Array
from conformance.results import Result, Status
from conformance.targets import CUDNN_TARGETS
from conformance.targets.base import Target, stop_if_context_is_lost
from cudnn_ctypes import StatusError


def run_case(
    case: Case,
    target: Target,
    inputs: Arrays | None = None,
    also: Callable[[Array], list[Finding]] = lambda output: [],
) -> Result:
    """Run and judge a case. An example brings its own `inputs`, and checks of its own in `also`."""
    if case["chained"] and inputs is None:
        return _chained(case, target)
    try:
        case.number.exact  # noqa: B018  (raises where this machine cannot judge the dtype)
        before = prepared(case, inputs)
        after = before.copy()
        findings = attempt(target, case, after)
    except NotImplementedError as reason:
        return Result(case.id, "unsupported", message=str(reason))
    if findings:
        return conclude(case, target.name, findings)
    output = after.arrays["out"]
    tally = Tally(case, target.name)
    tally.add({k: v for k, v in before.arrays.items() if k != "out"}, output, before.arrays["out"])
    first = digest(output)
    findings = tally.findings() + also(output) + _side_effects(case, before, after)
    repeatable = case.operation.is_repeatable(case)
    if repeatable:
        after.memory[:] = before.memory
        findings += _second_call(target, case, before, after, first, {f.kind for f in findings})
    if not tally.judged and not findings:
        return Result(case.id, "unsupported", message="nothing is promised for these inputs")
    if tally.blunt >= tally.judged and not findings and not tally.defects:
        advice = "the error bound of these sums is near their size: try data=positive"
        return Result(case.id, "unsupported", message=advice)
    result = _controlled(conclude(case, target.name, findings, tally.defects), case, target)
    result.error = tally.error
    stable = repeatable and all(finding.kind != "unrepeatable" for finding in findings)
    result.digest = first if stable else None
    return result


def _chained(case: Case, target: Target) -> Result:
    """Run the forward call, and give its output to the gradient. Both must be right."""
    outputs = []

    def keep(output: Array) -> list[Finding]:
        outputs.append(output.copy())
        return []

    with np.errstate(all="ignore"):
        x, inputs = case.draw("x", case.shape, case["data"]), case.operation.inputs(case)
    forward = run_case(case.forward(), target, {"x": x}, keep)
    if forward.status == "fail" or not outputs:
        return Result(case.id, forward.status, defects=forward.defects, message=forward.message)
    result = run_case(case, target, inputs | {"y": outputs[0]})
    if forward.status == "known" and result.status != "fail":
        result.status = "known"
        result.defects = tuple(dict.fromkeys(forward.defects + result.defects))
        result.message = f"{forward.message}\n{result.message}".rstrip()
    return result


def _controlled(result: Result, case: Case, target: Target) -> Result:
    """A failure is not a defect's if it is still there without the defect's cause."""
    for make in filter(None, (DEFECTS[name].control for name in result.defects)):
        control = make(case)
        if control.id != case.id and run_case(control, target).status == "fail":
            return Result(case.id, "fail", message=f"{result.message}\n{control.id} fails too")
    return result


def _second_call(
    target: Target, case: Case, before: Arena, after: Arena, first: str, seen: set[str]
) -> list[Finding]:
    try:
        findings = attempt(target, case, after)
    except NotImplementedError:
        findings = []
    if digest(after.arrays["out"]) != first:
        findings.append(Finding("unrepeatable", "the same call gave other bits a second time"))
    return findings + [f for f in _side_effects(case, before, after) if f.kind not in seen]


def prepared(case: Case, inputs: Arrays | None = None) -> Arena:
    """A case's memory as the target first sees it."""
    arena = Arena(case)
    with np.errstate(all="ignore"):
        for name, values in (inputs or case.operation.inputs(case)).items():
            arena.arrays[name][...] = values
        if case["beta"] and not case["inplace"]:
            arena.arrays["out"][...] = case.draw("out", arena.arrays["out"].shape)
    return arena


def attempt(target: Target, case: Case, arena: Arena, outputs_only: bool = False) -> list[Finding]:
    """Call the target. NotImplementedError passes through; any other exception is a finding."""
    try:
        with np.errstate(all="ignore"):
            target.run(case, arena, outputs_only)
    except NotImplementedError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, MemoryError) and target.name in CUDNN_TARGETS:
            raise  # the memory that ran out is the suite's own
        stop_if_context_is_lost(error)
        if isinstance(error, StatusError):
            return [Finding("refused", str(error))]
        return [Finding("exception", traceback.format_exc().rstrip())]
    return []


def _side_effects(case: Case, before: Arena, after: Arena) -> list[Finding]:
    """Find writes outside the output. This puts the output's old contents back."""
    bits = case.number.bits
    after.arrays["out"].view(bits)[...] = before.arrays["out"].view(bits)
    if np.array_equal(after.memory, before.memory):
        return []
    findings = []
    for name, array in after.arrays.items():
        old, new = before.arrays[name].view(bits), array.view(bits)
        if count := np.count_nonzero(new != old):
            findings.append(Finding("changed-input", f"{count:,} elements of {name} were changed"))
            new[...] = old
    stray = np.flatnonzero(after.memory != before.memory) - after.offset(after.arrays["out"])
    if stray.size:
        where = f"from {stray[0]:+,} to {stray[-1]:+,} elements of the output's start"
        findings.append(Finding("stray-write", f"{stray.size:,} guard elements, {where}"))
    return findings


def conclude(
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
        status: Status = "crash" if unexplained[0].kind == "crash" else "fail"
        return Result(case.id, status, message="\n".join(map(str, unexplained)))
    if seen:
        return Result(case.id, "known", defects=tuple(seen), message="\n".join(seen.values()))
    return Result(case.id, "pass")

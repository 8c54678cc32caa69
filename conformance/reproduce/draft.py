"""One attempt at a program. Where there is a GPU, this runs in a worker."""

import functools
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from conformance.cases import ids
from conformance.cases.case import Arrays, Case, Role
from conformance.cases.engines import Configuration, pinned
from conformance.errors import UsageError
from conformance.judging.checks import attempt, prepared, run_case
from conformance.judging.finding import Finding, FindingError
from conformance.reproduce.calls import Calls, assumed, calls_of, widening_notes
from conformance.reproduce.expected import Expectation, expectation, ranges_of
from conformance.reproduce.fills import Fill, fills_of
from conformance.reproduce.program import Program
from conformance.results import Result
from conformance.running.session import worker_target
from conformance.targets.base import Target
from cudnn_ctypes._internal.calls import GraphCall, Tensor

MOST_LISTED = 2**18  # values in one file
RUNS, INTERMITTENT_RUNS = 2, 100


class Request(NamedTuple):
    case_id: str
    target: str
    length: int  # of the longest input that is written out in full
    paragraphs: tuple[str, ...] = ()  # for the top comment
    configuration: Configuration | None = None
    uses_gpu: bool = False
    is_intermittent: bool = False


class Draft(NamedTuple):
    text: str
    result: Result | None  # what the suite makes of the program's own inputs
    has_own_inputs: bool  # whether they are the very ones of the case


def draft(request: Request) -> Draft | UsageError:
    with np.errstate(all="ignore"):
        try:
            return _draft(request)
        except UsageError as error:
            return error


def _draft(request: Request) -> Draft:
    case = ids.parse(request.case_id)
    case = pinned(case, request.configuration) if request.configuration else assumed(case)
    calls = calls_of(case, request.target)
    target = worker_target(request.target) if request.uses_gpu else None
    fills, is_known, has_own_inputs = _fills(case, target, request.length)
    inputs = {name: fill.array for name, fill in fills.items()}
    fills = {name: fill for name, fill in fills.items() if name in _passed(calls)}
    if sum(table.size for fill in fills.values() for table in fill.tables.values()) > MOST_LISTED:
        raise UsageError(f"the inputs of {case.id} need over {MOST_LISTED:,} values in the file")
    result, outputs = _tried(case, target, inputs) if target and is_known else (None, {})
    expectations = {
        name: expectation(case, inputs, name, outputs.get(name)) if is_known else _blind(case, name)
        for name in case.outputs
    }
    is_graph = isinstance(calls.records[0], GraphCall)
    widening = list(widening_notes(case, inputs)) if is_graph else []
    runs = INTERMITTENT_RUNS if request.is_intermittent else RUNS
    paragraphs = [*request.paragraphs, *_remarks(result, is_known, has_own_inputs)]
    text = Program(case, calls, fills, expectations, widening, runs).text(paragraphs)
    return Draft(text, result, has_own_inputs)


def _fills(case: Case, target: Target | None, length: int) -> tuple[dict[str, Fill], bool, bool]:
    """Also whether all that cuDNN chooses for itself is known, and whether no input changed."""
    try:
        compute = functools.partial(_outputs, target) if target else _no_gpu
        inputs, is_known = dict(case.operation.inputs_with(case, compute)), True
    except (NotImplementedError, FindingError):
        inputs, is_known = case.operation.inputs(case), False
    read = [
        n for n, tensor in case.tensors.items() if Role.IN in tensor.role and not tensor.replaces
    ]
    if set(read) - inputs.keys():  # an output's old contents
        inputs = prepared(case, inputs).arrays
    fills = fills_of(case, {name: inputs[name] for name in read}, length)
    return fills, is_known, all(_is_same(fills[name].array, inputs[name]) for name in read)


def _is_same(one: np.ndarray, other: np.ndarray) -> bool:
    if one is other:
        return True
    return one.size <= MOST_LISTED and one.tobytes() == other.tobytes()


def _no_gpu(case: Case, inputs: Arrays) -> NoReturn:
    raise NotImplementedError


def _outputs(target: Target, case: Case, inputs: Arrays) -> Arrays:
    arena = prepared(case, inputs)
    for finding in attempt(target, case, arena):
        raise FindingError(finding)
    return arena.arrays


def _passed(calls: Calls) -> set[str]:
    """The tensors that cuDNN gets. A case may have others, for its reference alone."""
    found = set()
    for call in calls.records:
        items = call.tensors.values() if isinstance(call, GraphCall) else call.arguments
        found |= {calls.owner(t) for t in items if isinstance(t, Tensor) and not t.view.buffer}
    return found


def _tried(case: Case, target: Target, inputs: Arrays) -> tuple[Result, Mapping[str, np.ndarray]]:
    outputs = {}

    def keep(found: Arrays) -> list[Finding]:
        outputs.update({name: array.copy() for name, array in found.items()})
        return []

    return run_case(case, target, inputs, keep), outputs


def _blind(case: Case, output: str) -> Expectation:
    boxes = list(case.operation.boxes(case, output))
    return Expectation([], ranges_of(boxes, case.tensors[output].shape), True, None)


def _remarks(result: Result | None, is_known: bool, has_own_inputs: bool) -> list[str]:
    remarks = []
    if not has_own_inputs:
        remarks.append("To keep this file short, its inputs are like the case's, and not the same.")
    if not is_known:
        remarks.append(
            "The right outputs depend on something that cuDNN chooses, such as a dropout mask, "
            "which could not be observed. So no value is compared, and the program cannot pass."
        )
    if result:
        seen = "came out right" if result.status == "pass" else f"gave: {result.message[:300]}"
        remarks.append(f"When it was written, the call on these inputs {seen}")
    return remarks

"""One attempt at a program. Where there is a GPU, this runs in a worker."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from conformance.cases import ids
from conformance.cases.case import Arrays, Case, Role
from conformance.cases.engines import Configuration, pinned
from conformance.cases.numerics import Array
from conformance.errors import UsageError
from conformance.judging.checks import outputs_of, prepared, run_case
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
_LONGEST_MESSAGE = 300  # characters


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


class _Inputs(NamedTuple):
    fills: dict[str, Fill]
    are_own: bool  # the very ones of the case
    are_known: bool  # false if they include a choice of cuDNN's that could not be observed
    were_observed: bool


def draft(request: Request) -> Draft | UsageError:
    """The error is returned, because a worker would report a raised one as the suite's own."""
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
    inputs = _inputs(case, target, request.length)
    arrays = {name: fill.array for name, fill in inputs.fills.items()}
    fills = {name: fill for name, fill in inputs.fills.items() if name in _passed(calls)}
    if sum(table.size for fill in fills.values() for table in fill.tables.values()) > MOST_LISTED:
        raise UsageError(f"the inputs of {case.id} need over {MOST_LISTED:,} values in the file")
    result, outputs = _tried(case, target, arrays) if target and inputs.are_known else (None, {})
    if inputs.are_known:
        expected = {n: expectation(case, arrays, n, outputs.get(n)) for n in case.outputs}
    else:
        expected = {name: _with_no_values(case, name) for name in case.outputs}
    is_graph = isinstance(calls.records[0], GraphCall)
    widening = list(widening_notes(case, arrays)) if is_graph else []
    runs = INTERMITTENT_RUNS if request.is_intermittent else RUNS
    program = Program(case, calls, fills, expected, widening, runs)
    text = program.text([*request.paragraphs, *_remarks(inputs, result)])
    return Draft(text, result, inputs.are_own)


def _inputs(case: Case, target: Target | None, length: int) -> _Inputs:
    asked = []

    def compute(earlier: Case, given: Arrays) -> Arrays:
        if not target:
            raise NotImplementedError
        asked.append(earlier)
        return outputs_of(target, earlier, given)

    try:
        arrays, are_known = case.operation.inputs_with(case, compute), True
    except (NotImplementedError, FindingError):
        arrays, are_known = case.operation.inputs(case), False
    read = [name for name, t in case.tensors.items() if Role.IN in t.role and not t.replaces]
    if set(read) - arrays.keys():  # an output's old contents
        arrays = prepared(case, arrays).arrays
    fills = fills_of(case, {name: arrays[name] for name in read}, length)
    are_own = all(_is_same(fills[name].array, arrays[name]) for name in read)
    return _Inputs(fills, are_own, are_known, were_observed=are_known and bool(asked))


def _is_same(one: Array, other: Array) -> bool:
    return one.size <= MOST_LISTED and one.tobytes() == other.tobytes()


def _passed(calls: Calls) -> set[str]:
    """The tensors that cuDNN gets. A case may have others, for its reference alone."""
    found = set()
    for call in calls.records:
        items = call.tensors.values() if isinstance(call, GraphCall) else call.arguments
        found |= {calls.owner(t) for t in items if isinstance(t, Tensor) and not t.view.buffer}
    return found


def _tried(case: Case, target: Target, inputs: Arrays) -> tuple[Result, Mapping[str, Array]]:
    outputs = {}

    def keep(found: Arrays) -> list[Finding]:
        outputs.update({name: array.copy() for name, array in found.items()})
        return []

    return run_case(case, target, inputs, keep), outputs


def _with_no_values(case: Case, output: str) -> Expectation:
    boxes = list(case.operation.boxes(case, output))
    return Expectation([], ranges_of(boxes, case.tensors[output].shape), True, None)


def _remarks(inputs: _Inputs, result: Result | None) -> Iterator[str]:
    choice = "The right outputs depend on something that cuDNN chooses, such as a dropout mask."
    if not inputs.are_own:
        yield "To keep this file short, its inputs resemble the case's and are not the same."
    if not inputs.are_known:
        yield f"{choice} It was not observed, so no value is compared, and the program cannot pass."
    if inputs.were_observed:
        yield f"{choice} They hold for the release and the GPU above."
    if result and result.status == "pass":
        yield "When this file was written, the call was right on its inputs."
    elif result:
        yield f"When this file was written, its inputs gave: {result.message[:_LONGEST_MESSAGE]}"

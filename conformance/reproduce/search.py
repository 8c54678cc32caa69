"""Finding a program that does what its case does: on the same engine, and on short inputs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from conformance.cases import ids
from conformance.cases.case import Case
from conformance.cases.engines import Configuration, Reach, has_engines, pinned
from conformance.errors import SuiteError, UsageError
from conformance.judging.defect import Defect
from conformance.operations import DEFECTS
from conformance.reproduce.draft import Draft, Request, draft
from conformance.results import Result
from conformance.results.verdict import gave_no_output
from conformance.running import isolation
from conformance.running.session import Session, worker_target
from conformance.running.workers import Crash, NotRun
from conformance.targets.base import EngineTarget

LENGTHS = (256, 2**11, 2**14, 2**17)  # of the longest input that is written out in full
SECONDS = 600  # for one step
BUILD = "nvcc -std=c++17 -O2 {name} -o bug -I$CUDNN/include -L$CUDNN/lib -l:libcudnn.so.9"
_EXITS = "It exits with 0 if all is right, 1 if cuDNN fails, and 3 if it cannot tell."


class Job(NamedTuple):
    case: Case
    target: str
    defect: Defect | None  # the one whose minimal case it is
    file_name: str


class Found(NamedTuple):
    text: str
    remark: str  # for the user


def without_gpu(job: Job, reason: str) -> Found:
    defects = [job.defect] if job.defect else []
    request = _request(job, job.case, defects, "Written without a GPU, and so not tried.")
    return Found(_unless_refused(draft(request)).text, f"The call was not tried. {reason}")


def on_gpu(job: Job, session: Session) -> Found:
    case, result = _worst_engine(job.case, _run(job.case, session), session)
    fails = result.status != "pass"
    defects = [DEFECTS[name] for name in result.defects] or ([job.defect] if job.defect else [])
    facts = session.run.environment
    where = f"cuDNN {facts.get('cudnn')} on {facts.get('gpu')}"
    verdict = f"The case {'fails' if fails else 'passes'} with {where}."
    request = _request(job, case, defects, f"{verdict} Driver: {facts.get('driver')}.")
    if gave_no_output(result):
        return Found(_unless_refused(draft(request)).text, verdict)
    tried = []
    for found in _drafts(request._replace(uses_gpu=True), session):
        if isinstance(found, Crash):
            if fails:
                return Found(_unless_refused(draft(request)).text, verdict)
            raise SuiteError(f"{verdict} On other inputs it crashed: {found.reason}")
        if not found.result or _is_alike(found.result, result):
            return Found(found.text, verdict)
        tried.append(found)
        if found.has_own_inputs:
            break
    if request.is_intermittent:
        return Found(tried[0].text, f"{verdict} The defect shows only in some runs.")
    raise SuiteError(f"{verdict} It did otherwise on all inputs that were tried for the file")


def _is_alike(own: Result, original: Result) -> bool:
    """Whether the program's inputs lead to the outcome that the case's do."""
    if own.status == "known":
        return original.status == "known" and set(original.defects) <= set(own.defects)
    return own.status != "unsupported" and (own.status == "pass") == (original.status == "pass")


def _drafts(request: Request, session: Session) -> Iterator[Draft | Crash]:
    """With ever longer inputs, for as long as they fit into a file."""
    for length in LENGTHS:
        found = _ask(session, draft, request._replace(length=length))
        if isinstance(found, UsageError) and length > LENGTHS[0]:
            return
        yield found if isinstance(found, Crash) else _unless_refused(found)


def _request(job: Job, case: Case, defects: list[Defect], origin: str) -> Request:
    paragraphs = (
        case.id,
        *(f"Known as {defect.name}: {defect.summary}" for defect in defects),
        origin,
        "",
        BUILD.format(name=job.file_name),
        "LD_LIBRARY_PATH=$CUDNN/lib ./bug",
        "",
        f"From `cudnn-conformance reproduce --target {job.target}`. {_EXITS}",
    )
    is_intermittent = any(defect.intermittent for defect in defects)
    configuration = case.configuration
    return Request(
        case.id, job.target, LENGTHS[0], paragraphs, configuration, False, is_intermittent
    )


def _run(case: Case, session: Session) -> Result:
    outcomes: list[isolation.Outcome] = []
    assert session.workers is not None
    isolation.run_batches(
        session,
        [[case.id]],
        lambda _, outcome: outcomes.append(outcome),
        SECONDS,
        session.workers.count,
    )
    result = isolation.as_result(case.id, session.target, outcomes[0])
    if result.status == "unsupported":
        raise SuiteError(f"{case.id} cannot be checked here: {result.message}")
    return result


def _worst_engine(case: Case, result: Result, session: Session) -> tuple[Case, Result]:
    """Pin an engine that fails, if one does, and of those the one that programs meet soonest."""
    if not has_engines(case):
        return case, result
    listed = _ask(session, functools.partial(_configurations, session.target), case.id)
    if isinstance(listed, Crash) or not listed:  # the program then picks its own
        return case, result
    engines = [
        pinned(case, each) for each in sorted(listed, key=lambda c: list(Reach).index(c.reach))
    ]

    for is_known in False, True:  # a new failure comes before a known one
        found = {
            fault.id: fault for fault in result.at_fault if (fault.status == "known") == is_known
        }
        for engine in engines:
            if engine.id in found:
                return engine, found[engine.id]
    return engines[0], result


def _configurations(target_name: str, case_id: str) -> list[Configuration]:
    """Runs in a worker."""
    target = worker_target(target_name)
    assert isinstance(target, EngineTarget)
    return [candidate.configuration for candidate in target.candidates(ids.parse(case_id))]


def _ask(session: Session, function: Callable[[Any], Any], item: Any) -> Any:
    answers = []
    assert session.workers is not None
    session.workers.run(function, [[item]], lambda _, answer: answers.append(answer), SECONDS)
    if isinstance(answers[0], NotRun):
        raise SuiteError(answers[0].reason)
    return answers[0]


def _unless_refused(found: Draft | UsageError) -> Draft:
    if isinstance(found, UsageError):
        raise found
    return found

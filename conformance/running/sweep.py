"""Checking every bit pattern of a dtype through an elementwise function."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from conformance.cases import ids, options
from conformance.cases.case import Case
from conformance.cases.grammar import SWEEP, split
from conformance.cases.numerics import FORMATS, Array
from conformance.cases.operation import Operation
from conformance.errors import UsageError
from conformance.judging.arena import Arena, side_effects
from conformance.judging.checks import attempt, result_of
from conformance.judging.finding import Finding
from conformance.judging.judge import Tally, digest
from conformance.operations import OPERATIONS
from conformance.results import Binade, Result, Sweep, worst_deviation
from conformance.running.isolation import as_result
from conformance.running.runner import CASE_SECONDS
from conformance.running.session import Session, worker_target
from conformance.running.workers import Crash, NotRun

CHUNK = 2**20  # values in one call of the target
BINADES_A_BATCH = {"float16": 64, "bfloat16": 512, "float32": 1}


class _Part(NamedTuple):
    """One binade's outcome."""

    binade: Binade
    judged: int
    correctly_rounded: int
    findings: list[Finding]
    defects: dict[str, str]


_Outcome = _Part | Crash | NotRun | NotImplementedError


def modes() -> dict[str, Operation]:
    """What can be swept."""
    return {
        mode: item for item in OPERATIONS.values() if item.is_elementwise for mode in item.modes
    }


def sweep_case(mode: str, dtype: str, coef: str | None) -> Case:
    """The case that one call of a sweep is, but for its input."""
    operation, shape = modes()[mode], (1, 1, 1, min(CHUNK, 2 ** (FORMATS[dtype].precision - 1)))
    try:
        settings = options.read_all(operation.options, [f"coef={coef.lower()}"] if coef else [])
        return ids.validated(Case(operation, mode, operation.directions[0], dtype, shape, settings))
    except ValueError as error:
        raise UsageError(f"--coef {coef}: {error}") from None


def sweep_id(case: Case) -> str:
    _, *options = split(case.id).rest
    return "/".join([SWEEP, case.mode, case.dtype, *options])


def binade_count(case: Case) -> int:
    return int(2 ** (8 * case.format.dtype.itemsize - case.format.precision + 1))


@functools.lru_cache(1)
def _memory(case_id: str) -> tuple[Case, Arena, Arena, Array]:
    case = ids.parse(case_id)
    ramp = np.arange(case.cost, dtype=case.format.bits).reshape(case.shape)
    return case, Arena(case), Arena(case).on_own_pages(), ramp


def check_binade(target_name: str, item: tuple[str, int]) -> _Part | NotImplementedError:
    """Runs in a worker, in constant memory."""
    (case, before, arena, ramp), target = _memory(item[0]), worker_target(target_name)
    format, (source, result) = case.format, case.tensors
    size, output = 2 ** (format.precision - 1), arena.arrays[result]
    poison = np.broadcast_to(np.array(format.poison, format.bits).view(format.dtype), case.shape)
    tally, hasher = Tally(case, target.name, result), xxhash.xxh3_64()
    # Only the outputs of a copy come back. Any other target could change the input that is judged.
    x = (arena if target.works_on_a_copy else before).arrays[source]
    watched = arena.written if target.works_on_a_copy else arena.regions
    findings: list[Finding] = []
    for start in range(item[1] * size, (item[1] + 1) * size, case.cost):
        np.add(ramp, start, out=x.view(format.bits))
        old = poison
        if 0 <= format.poison - start < case.cost:  # this one input may come out as poison
            old = poison.copy()
            old.flat[format.poison - start] = 0
        if not target.works_on_a_copy:
            arena.arrays[source][...] = x
        try:
            findings = attempt(target, case, arena, outputs_only=True)
        except NotImplementedError as reason:
            return NotImplementedError(str(reason))  # the command cannot import a target's subclass
        if findings := findings or side_effects(before, arena, watched):
            arena.memory[:] = before.memory
            break
        tally.add({source: x}, output, old)
        hasher.update(digest(output).encode())
    first = float(np.array(item[1] * size, format.bits).view(format.dtype))
    binade = Binade(first, tally.error, tally.worst_input, tally.bound, hasher.hexdigest())
    findings += tally.findings()
    return _Part(binade, tally.judged, tally.correctly_rounded, findings, tally.defects)


def run_sweeps(session: Session, cases: Sequence[Case], advance: Callable[[int], None]) -> None:
    """Add a sweep for each case to the session's run."""
    run, workers, target = session
    assert workers is not None
    by_id = {case.id: case for case in cases}
    parts: dict[str, dict[int, _Outcome]] = {key: {} for key in by_id}

    def report(item: tuple[str, int], outcome: _Outcome) -> None:
        case, found = by_id[item[0]], parts[item[0]]
        found[item[1]] = outcome
        advance(2 ** (case.format.precision - 1))
        if len(found) == binade_count(case):
            run.sweeps.append(_summed(case, target, [found[i] for i in sorted(found)]))

    batches = [
        [(case.id, index) for index in range(start, start + BINADES_A_BATCH[case.dtype])]
        for case in by_id.values()
        # Backwards, as the NaNs are the slowest and would keep one worker busy at the end.
        for start in reversed(range(0, binade_count(case), BINADES_A_BATCH[case.dtype]))
    ]
    try:
        workers.run(functools.partial(check_binade, target), batches, report, CASE_SECONDS)
    finally:
        order = [sweep_id(case) for case in cases]
        run.sweeps.sort(key=lambda sweep: order.index(sweep.result.id))


def _summed(case: Case, target: str, outcomes: list[_Outcome]) -> Sweep:
    parts = [part for part in outcomes if isinstance(part, _Part)]
    declined = [str(part) for part in outcomes if isinstance(part, NotImplementedError)]
    if len(declined) == len(outcomes):
        return Sweep(Result(sweep_id(case), "unsupported", message=declined[0]), 0.0, [])
    findings = [Finding("crash", part.reason) for part in outcomes if isinstance(part, Crash)]
    findings += [Finding("exception", f"some inputs were declined: {text}") for text in declined]
    defects: dict[str, str] = {}
    for part in sorted(parts, key=lambda part: -part.binade.error):
        findings += part.findings
        defects = part.defects | defects
    shown = list({finding.kind: finding for finding in reversed(findings)}.values())[::-1]
    result = result_of(case, target, shown, defects)
    not_run = [part for part in outcomes if isinstance(part, NotRun)]
    if not_run and result.status not in ("fail", "crash"):
        return Sweep(as_result(sweep_id(case), target, not_run[0]), 0.0, [])
    if result.deviation:  # a limit must hold in every binade, and not only in the one shown
        result.deviation = None if not_run else worst_deviation(f.deviation for f in findings)
    if failing := sum(bool(part.findings) for part in parts):
        result.message = f"{failing} of {len(outcomes)} binades; the worst:\n{result.message}"
    result.id = sweep_id(case)
    result.error = max((part.binade.error for part in parts if part.judged), default=None)
    result.digest = xxhash.xxh3_64_hexdigest("".join(part.binade.digest for part in parts).encode())
    share = sum(part.correctly_rounded for part in parts) / max(1, sum(p.judged for p in parts))
    return Sweep(result, share, [part.binade for part in parts])

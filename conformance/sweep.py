"""Checking every bit pattern of a dtype through an activation."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from conformance import ids
from conformance.arena import GUARD, Arena
from conformance.bench import Bench, worker_target
from conformance.case import Case, write
from conformance.checks import attempt, conclude
from conformance.defects.signature import Finding
from conformance.errors import UsageError
from conformance.judge import Tally, digest
from conformance.numerics import FORMATS, Array
from conformance.results import Binade, Result, Sweep
from conformance.runner import CASE_SECONDS, as_result
from conformance.targets import CUDNN_TARGETS
from conformance.workers import Crash, NotRun

CHUNK = 2**20  # values in one call of the target
BINADES_A_BATCH = {"float16": 64, "bfloat16": 512, "float32": 4}


class _Part(NamedTuple):
    """One binade's outcome."""

    binade: Binade
    judged: int
    correctly_rounded: int
    findings: list[Finding]
    defects: dict[str, str]


_Outcome = _Part | Crash | NotRun | NotImplementedError


def sweep_case(mode: str, dtype: str, coef: str | None) -> Case:
    """The case that one call of a sweep is, but for its input."""
    try:
        case = ids.parse(f"activation/{mode}/forward/{dtype}/1" + (f"/coef={coef}" if coef else ""))
    except UsageError as error:
        raise UsageError(f"--coef {coef}: {str(error).rpartition('case id: ')[2]}") from None
    return case.but((1, 1, 1, min(CHUNK, 2 ** (case.number.precision - 1))))


def sweep_id(case: Case) -> str:
    coef = f"/coef={write(case['coef'])}" if case["coef"] else ""
    return f"sweep/{case.mode}/{case.dtype}{coef}"


def binade_count(case: Case) -> int:
    return int(2 ** (8 * case.number.dtype.itemsize - case.number.precision + 1))


@functools.lru_cache(1)
def _workbench(case_id: str) -> tuple[Case, Arena, Array]:
    case = ids.parse(case_id)
    return case, Arena(case), np.arange(case.cost, dtype=case.number.bits).reshape(case.shape)


def check_binade(target_name: str, item: tuple[str, int]) -> _Part | NotImplementedError:
    """Runs in a worker, in constant memory."""
    (case, arena, ramp), target = _workbench(item[0]), worker_target(target_name)
    number, output = case.number, arena.arrays["out"]
    size = 2 ** (number.precision - 1)
    poison = np.broadcast_to(np.array(number.poison, number.bits).view(number.dtype), case.shape)
    tally, hasher = Tally(case, target.name), xxhash.xxh3_64()
    # cuDNN works on a copy on the GPU. Any other target could change the input that is judged.
    is_safe = target.name in CUDNN_TARGETS
    x = arena.arrays["x"] if is_safe else np.empty(case.shape, number.dtype)
    findings: list[Finding] = []
    for start in range(item[1] * size, (item[1] + 1) * size, case.cost):
        np.add(ramp, start, out=x.view(number.bits))
        old = poison
        if 0 <= number.poison - start < case.cost:  # this one input may come out as poison
            old = poison.copy()
            old.flat[number.poison - start] = 0
        if not is_safe:
            arena.arrays["x"][...] = x
        try:
            findings = attempt(target, case, arena, outputs_only=True)
        except NotImplementedError as reason:
            return NotImplementedError(str(reason))  # the command cannot import a target's subclass
        findings = findings or _side_effects(arena, x)
        if findings:
            break
        tally.add({"x": x}, output, old)
        hasher.update(digest(output).encode())
    first = float(np.array(item[1] * size, number.bits).view(number.dtype))
    binade = Binade(first, tally.error, tally.worst_input, tally.bound, hasher.hexdigest())
    findings += tally.findings()
    return _Part(binade, tally.judged, tally.correctly_rounded, findings, tally.defects)


def _side_effects(arena: Arena, x: Array) -> list[Finding]:
    start, bits = arena.start("out"), arena.memory.dtype
    if x is not arena.arrays["x"] and (x.view(bits) != arena.arrays["x"].view(bits)).any():
        return [Finding("changed-input", "elements of x were changed")]
    guards = np.concatenate([arena.memory[start - GUARD : start], arena.memory[start + x.size :]])
    if (guards != FORMATS[x.dtype.name].poison).any():
        arena.memory[start - GUARD : start] = FORMATS[x.dtype.name].poison
        return [Finding("stray-write", "guard elements beside the output were changed")]
    return []


def run_sweeps(bench: Bench, cases: Sequence[Case], advance: Callable[[int], None]) -> None:
    """Add a sweep for each case to the bench's run."""
    run, workers, target = bench
    assert workers is not None
    by_id = {case.id: case for case in cases}
    parts: dict[str, dict[int, _Outcome]] = {key: {} for key in by_id}

    def report(item: tuple[str, int], outcome: _Outcome) -> None:
        case, found = by_id[item[0]], parts[item[0]]
        found[item[1]] = outcome
        advance(2 ** (case.number.precision - 1))
        if len(found) == binade_count(case):
            run.sweeps.append(_summed(case, target, [found[i] for i in sorted(found)]))

    batches = [
        [(case.id, index) for index in range(start, start + BINADES_A_BATCH[case.dtype])]
        for case in by_id.values()
        for start in range(0, binade_count(case), BINADES_A_BATCH[case.dtype])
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
    result = conclude(case, target, shown, defects)
    not_run = [part for part in outcomes if isinstance(part, NotRun)]
    if not_run and result.status not in ("fail", "crash"):
        return Sweep(as_result(sweep_id(case), target, not_run[0]), 0.0, [])
    if failing := sum(bool(part.findings) for part in parts):
        result.message = f"{failing} of {len(outcomes)} binades; the worst:\n{result.message}"
    result.id = sweep_id(case)
    result.error = max((part.binade.error for part in parts if part.judged), default=None)
    result.digest = xxhash.xxh3_64_hexdigest("".join(part.binade.digest for part in parts).encode())
    share = sum(part.correctly_rounded for part in parts) / max(1, sum(p.judged for p in parts))
    return Sweep(result, share, [part.binade for part in parts])

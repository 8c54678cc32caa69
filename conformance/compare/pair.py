"""What changed from one run to another."""

from collections.abc import Iterator
from enum import Enum

from conformance.compare import (
    Comparison,
    Entry,
    Rules,
    Section,
    environment_section,
    is_beyond_bound,
    outcome,
    settings,
    with_verdict,
)
from conformance.reports import counted, ulp
from conformance.results import OPENING, Binade, Result, Run


class Change(Enum):
    """The kinds of change, in the order in which they are shown."""

    REGRESSION = "regressions"
    NEW_FAILURE = "new cases that fail"
    FIX = "fixes"
    LOST_SUPPORT = "lost support"
    MISSING = "missing cases"
    BITS = "changed bits within tolerance"
    OTHER_WRONG_RESULT = "wrong before, and differently now"
    NEW_RISK = "new risks"
    ENGINE = "changed engines"
    SLOWER = "slower beyond the noise"
    STILL_FAILING = "still failing"
    STILL_ACCEPTED = "still accepted"
    GAINED_SUPPORT = "gained support"
    NEW = "new cases"


_WORSE = (Change.REGRESSION, Change.NEW_FAILURE, Change.LOST_SUPPORT, Change.MISSING)
_OTHER_BITS = (Change.BITS, Change.OTHER_WRONG_RESULT)
_NOISE_FACTOR, _NOISE_MICROSECONDS = 1.1, 2.0  # on top of the slowest round
# A wrong answer is worse than a refusal.
_SEVERITY = {"pass": 0, "unsupported": 0, "known": 1, "accepted": 1, "fail": 2, "crash": 3}


def compare(before: Run, after: Run, rules: Rules) -> Comparison:
    """Sort every case of either run by how it changed, and give the verdict."""
    found: dict[Change, list[Entry]] = {change: [] for change in Change}
    old, new = ({result.id: result for result in run.results} for run in (before, after))
    old_binades, new_binades = (
        {sweep.result.id: sweep.binades for sweep in run.sweeps} for run in (before, after)
    )
    for id_, result in new.items():
        if id_ in old:
            pairs = _pair_up(old_binades.get(id_, []), new_binades.get(id_, []))
            if change := _classify(old[id_], result, pairs, after):
                found[change].append(_describe(old[id_], result, pairs))
            for change, entry in _changes_of_a_call(old[id_], result):
                found[change].append(entry)
        elif after.is_failure(result):  # even with rules.common: a failure is never left out
            found[Change.NEW_FAILURE].append(Entry(id_, outcome(result)))
        elif not rules.common:
            found[Change.NEW].append(Entry(id_, outcome(result)))
    if not rules.common:
        found[Change.MISSING] = [Entry(id_, "missing") for id_ in old if id_ not in new]

    sections = [environment_section([before, after], _environment_changes(before, after))]
    sections += [
        Section(f"{change.value.capitalize()}: {len(entries):,}", [], entries)
        for change, entries in found.items()
        if entries
    ]
    counts = _WORSE + _OTHER_BITS if rules.fail_on_bits else _WORSE
    problems = {change.value: len(found[change]) for change in counts}
    common = [(old[id_], result) for id_, result in new.items() if id_ in old]
    tested = [(a, b) for a, b in common if "unsupported" not in (a.status, b.status)]
    tested = [(a, b) for a, b in tested if a.id != OPENING]
    clean = f"NO REGRESSION in {counted(len(tested), 'case')}."
    if failures := sum(map(after.is_failure, new.values())):
        clean += f" The second run still has {counted(failures, 'failure')}."
    remarks = []
    if accepted := sum(bool(result.accepted_by) for result in new.values()):
        remarks.append(f"The second run has {counted(accepted, 'accepted deviation')}.")
    if after.untested and after.untested == before.untested:
        remarks.append(f"Both runs left something out: {after.untested}")
    return with_verdict(sections, problems, _doubts(before, after, tested, rules), clean, remarks)


def _changes_of_a_call(old: Result, new: Result) -> Iterator[tuple[Change, Entry]]:
    """None of them fails a comparison."""
    if old.engine and new.engine and old.engine != new.engine:
        yield Change.ENGINE, Entry(new.id, f"{old.engine} -> {new.engine}")
    if old.microseconds and new.microseconds:
        (before, slowest), (after, _) = old.microseconds, new.microseconds
        if after > _NOISE_FACTOR * slowest + _NOISE_MICROSECONDS:
            yield Change.SLOWER, Entry(new.id, f"{before:,.1f} -> {after:,.1f} us")
    if causes := _risk_causes(new) - _risk_causes(old):
        yield Change.NEW_RISK, Entry(new.id, ", ".join(sorted(causes)))


def _risk_causes(result: Result) -> set[str]:
    return {cause for risk in result.risks for cause in risk.defects or risk.kinds}


def _pair_up(old: list[Binade], new: list[Binade]) -> list[tuple[Binade, Binade]]:
    by_start = {repr(binade.start): binade for binade in old}  # repr keeps -0.0 and 0.0 apart
    return [(by_start[key], binade) for binade in new if (key := repr(binade.start)) in by_start]


def _classify(
    old: Result, new: Result, binades: list[tuple[Binade, Binade]], after: Run
) -> Change | None:
    if new.status == "unsupported":
        return None if old.status == "unsupported" else Change.LOST_SUPPORT
    if _SEVERITY[new.status] > _SEVERITY[old.status]:
        return Change.REGRESSION
    if new.status == "pass" and old.status != "pass":
        return Change.GAINED_SUPPORT if old.status == "unsupported" else Change.FIX
    if new.status != old.status:
        return Change.OTHER_WRONG_RESULT
    if new.status != "pass" and _is_more_wrong(old, new, binades):
        return Change.REGRESSION
    if (
        (old.digest and new.digest and old.digest != new.digest)
        or set(old.defects) != set(new.defects)
        or any(a.digest != b.digest for a, b in binades)
    ):
        return Change.BITS if new.status == "pass" else Change.OTHER_WRONG_RESULT
    if new.accepted_by:
        return Change.STILL_ACCEPTED
    return Change.STILL_FAILING if after.is_failure(new) else None


def _is_more_wrong(old: Result, new: Result, binades: list[tuple[Binade, Binade]]) -> bool:
    """An old failure must not shelter a new one."""
    if new.status == "known" and not set(new.defects) <= set(old.defects):
        return True
    if any(is_beyond_bound(b) and not is_beyond_bound(a) for a, b in binades):
        return True
    if new.status == "fail" and not set(new.kinds) <= set(old.kinds):
        return True
    if old.error is None or new.error is None:
        return False
    doubled = [b for a, b in binades if b.error > 2 * a.error]
    return new.error > 2 * old.error or any(map(is_beyond_bound, doubled))


def _describe(old: Result, new: Result, binades: list[tuple[Binade, Binade]]) -> Entry:
    same = outcome(old) == outcome(new)
    what = outcome(new) if same else f"{outcome(old)} -> {outcome(new)}"
    if changed := [(a, b) for a, b in binades if (a.digest, a.error) != (b.digest, b.error)]:
        a, b = max(changed, key=lambda pair: _notability(*pair))
        detail = f"{len(changed)} of {len(binades)} binades changed; the one from {b.start:g}: "
        return Entry(new.id, what, f"{detail}{ulp(a.error)} -> {ulp(b.error)} ULP")
    if old.error is not None and new.error is not None and old.error != new.error:
        return Entry(new.id, what, f"{ulp(old.error)} -> {ulp(new.error)} ULP")
    return Entry(new.id, what, new.message.partition("\n")[0])


def _notability(old: Binade, new: Binade) -> tuple[bool, float]:
    shift = 0 if old.error == new.error else abs(new.error - old.error)
    return is_beyond_bound(new) and not is_beyond_bound(old), shift


def _environment_changes(before: Run, after: Run) -> list[str]:
    pairs = settings([before, after]).items()
    return [f"{key}: {old} -> {new}" for key, (old, new) in pairs if old != new]


def _doubts(
    before: Run, after: Run, tested: list[tuple[Result, Result]], rules: Rules
) -> list[str]:
    """Say why finding no regression would not show that there is none."""
    doubts = [
        f"The {which} run was interrupted."
        for which, run in (("first", before), ("second", after))
        if not run.complete
    ]
    swept = {sweep.result.id for sweep in after.sweeps}  # their binades always have digests
    if not tested:
        doubts.append("No case was tested in both runs.")
    elif rules.fail_on_bits and not any(
        a.id in swept or (a.digest and b.digest) for a, b in tested
    ):
        doubts.append("No case has a digest in both runs, so no bits were compared.")
    if after.untested and after.untested != before.untested:
        doubts.append(f"The second run left something out: {after.untested}")
    return doubts

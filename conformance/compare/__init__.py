"""Comparing runs: one before and one after, or a fleet against its majority."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from conformance.results import Binade, Exit, Result, Run
from conformance.system.environment import RECORDED, VARIABLE_PREFIX

T = TypeVar("T")


@dataclass(frozen=True)
class Rules:
    """The user's choices of what counts and what is shown."""

    fail_on_bits: bool = False
    common: bool = False  # leave out the cases that some run lacks, unless they fail
    everything: bool = False

    def first(self, items: list[T]) -> list[T]:
        """Cut a list to the length that is shown."""
        return items if self.everything else items[:8]


class Entry(NamedTuple):
    """What there is to say about one case. Findings with the same `what` are shown as a group."""

    id: str
    what: str  # pass -> fail
    detail: str = ""  # 1.2 -> 35 ULP


class Section(NamedTuple):
    title: str
    notes: list[str]
    entries: list[Entry]


class Comparison(NamedTuple):
    sections: list[Section]
    code: Exit
    verdict: str


def with_verdict(
    sections: list[Section],
    problems: dict[str, int],
    doubts: list[str],
    clean: str,
    remarks: list[str],
) -> Comparison:
    """Give the verdict, which is `clean` only with no problem and no doubt."""
    if tally(problems):
        code, lead = Exit.FAILED, f"FAILED ({tally(problems)})."
    elif doubts:
        code, lead = Exit.NOT_TESTED, "INCONCLUSIVE."
    else:
        code, lead = Exit.CONFORMS, clean
    return Comparison(sections, code, " ".join([lead, *doubts, *remarks]))


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)


def outcome(result: Result) -> str:
    """Name a result's status, with its defects."""
    if not result.defects:
        return result.status
    return f"{result.status} ({', '.join(sorted(set(result.defects)))})"


def settings(runs: list[Run]) -> dict[str, list[str]]:
    """Return each run's target and environment as text, by key, without notes on shards."""
    keys = dict.fromkeys(key for run in runs for key in (*run.environment, "target"))
    return {
        key: [_setting(run, key) for run in runs] for key in keys if not key.startswith("shard.")
    }


def _setting(run: Run, key: str) -> str:
    environment = run.environment
    value = run.target if key == "target" else environment.get(key)
    if key != RECORDED and not key.startswith(VARIABLE_PREFIX):
        return "(none)" if value is None else str(value)
    if value is None:
        return "(unset)" if environment.get(RECORDED) else "(not recorded)"
    # A merged run lists the values that its shards had, and leaves out that some had none.
    varies = any(other.startswith("shard.") and other.endswith(f".{key}") for other in environment)
    return (str(value) or "(empty)") + (" (varies by shard)" if varies else "")


def environment_section(runs: list[Run], differences: list[str]) -> Section:
    """List how the runs' environments differ, without passing off the unknown as the same."""
    if any(run.environment.get(RECORDED) for run in runs):
        return Section("Environment", differences or ["the same"], [])
    unknown = "variables were not recorded"
    return Section(
        "Environment", [*differences, unknown] if differences else [f"the same, but {unknown}"], []
    )


def is_beyond_bound(binade: Binade) -> bool:
    return not binade.error <= binade.bound  # so NaN is beyond it too

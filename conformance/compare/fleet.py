"""Which of many runs disagree with the majority."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from conformance.compare import (
    Comparison,
    Entry,
    Rules,
    Section,
    environment_section,
    settings,
    tally,
    with_verdict,
)
from conformance.compare.table import ABSENT, NOT_RUN, Codes, Mask, Table, camps, majority
from conformance.reports import counted, machine
from conformance.results import Run
from conformance.results.grouping import group
from conformance.system.environment import VARIABLE_PREFIX

# These name a run, and do not explain it.
_NAMING_KEYS = ("host", "device", f"{VARIABLE_PREFIX}CUDA_VISIBLE_DEVICES")


def compare(runs: Iterable[tuple[str, Run]], rules: Rules) -> Comparison:
    """Compare named runs as equals: any disagreement counts, whichever side is right."""
    table = Table(runs)
    outcomes, digests, labels = table.outcomes, table.digests, table.labels
    everyone = outcomes != labels.index(NOT_RUN)
    in_all = (outcomes != ABSENT).all(axis=0)
    compared = in_all | table.is_failure[outcomes].any(axis=0) | (not rules.common)
    compared &= everyone.any(axis=0)

    usual, decided = majority(outcomes, everyone & compared)
    dissent, tied = everyone & decided & (outcomes != usual), compared & ~decided
    failing = np.flatnonzero(decided & table.is_failure[usual])
    # Only the runs that agree on a case's outcome vote on its bits.
    votes = decided & ~dissent & (digests != ABSENT)
    usual_bits, bits_decided = majority(digests, votes)
    other_bits = votes & bits_decided & (digests != usual_bits)
    bits_tied = votes.any(axis=0) & ~bits_decided

    def status(row: int, case: int) -> str:
        return labels[int(outcomes[row, case])]

    def against(row: int, case: int) -> str:
        return f"{status(row, case)}, majority {labels[usual[case]]}"

    writer = _Writer(table, rules)
    sections = [
        environment_section(table.runs, writer.spread()),
        *writer.camps("Against the majority", outcomes, dissent, against),
        *writer.camps("No majority", outcomes, everyone & tied, status),
        *writer.camps("Other bits than the majority", digests, other_bits, status),
        *writer.camps("No majority on the bits", digests, votes & bits_tied, status),
    ]
    if failing.size:
        entries = [Entry(table.ids[case], labels[usual[case]]) for case in failing]
        sections.append(Section(f"Failing in the majority: {failing.size:,}", [], entries))

    problems = {
        "runs against the majority": int(dissent.any(axis=1).sum()),
        "cases with no majority": int(tied.sum()),
        "cases failing in the majority": failing.size,
    }
    bits = {
        "runs with other bits": int(other_bits.any(axis=1).sum()),
        "cases with no majority on the bits": int(bits_tied.sum()),
    }
    tested = int((in_all & (np.array(labels)[usual] != "unsupported")).sum())
    doubts, remarks = writer.left_out()
    if accepted := sum(labels[code].startswith("accepted") for code in usual[decided]):
        remarks.append(f"The majority has {counted(accepted, 'accepted deviation')}.")
    if missed := int((~everyone).any(axis=0).sum()):
        doubts.append(f"{counted(missed, 'case')} could not run everywhere.")
    if not tested:
        doubts.append("No case was tested in all runs.")
    elif rules.fail_on_bits and not digests.any(axis=1).all():
        doubts.append("Some runs have no digests, so their bits were not compared.")
    clean = f"ALL {len(table.runs):,} RUNS AGREE on {counted(tested, 'case')}"
    clean += f", within tolerance ({tally(bits)})." if tally(bits) else "."
    problems |= bits if rules.fail_on_bits else {}
    return with_verdict(sections, problems, doubts, clean, remarks)


@dataclass
class _Writer:
    """Puts rows of the table into words."""

    table: Table
    rules: Rules

    def __post_init__(self) -> None:
        pairs = settings(self.table.runs).items()
        self._values = {key: values for key, values in pairs if key not in _NAMING_KEYS}
        self._counts = {key: Counter(values) for key, values in self._values.items()}

    def spread(self) -> list[str]:
        """Say how the environments vary."""
        return [
            f"{key}: "
            + self._join([f"{value} ({counted(n, 'run')})" for value, n in counts.most_common()])
            for key, counts in self._counts.items()
            if len(counts) > 1
        ]

    def camps(
        self, title: str, codes: Codes, chosen: Mask, what: Callable[[int, int], str]
    ) -> list[Section]:
        """Give one section to each set of runs that are alike in their chosen cells."""
        found = camps(codes, chosen)
        sections = []
        for rows in self.rules.first(found):
            cases = np.flatnonzero(chosen[rows[0]]).tolist()
            entries = [Entry(self.table.ids[case], what(rows[0], case)) for case in cases]
            heading = f"{title} on {counted(len(cases), 'case')}: {self._names(rows)}"
            sections.append(Section(heading, self._peculiarities(rows), entries))
        if others := [row for rows in found[len(sections) :] for row in rows]:
            sections.append(Section(f"{title}, in other ways: {self._names(others)}", [], []))
        return sections

    def left_out(self) -> tuple[list[str], list[str]]:
        """Return what only some runs left undone, and what all of them did."""
        runs = self.table.runs
        doubts, remarks = [], []
        if interrupted := [row for row, run in enumerate(runs) if not run.complete]:
            doubts.append(f"Interrupted: {self._names(interrupted)}.")
        for reason, rows in group(range(len(runs)), lambda row: runs[row].untested).items():
            if reason and len(rows) == len(runs):
                remarks.append(f"All runs left something out: {reason}")
            elif reason:
                doubts.append(f"{self._names(rows)} left something out: {reason}")
        return self.rules.first(doubts), remarks

    def _peculiarities(self, rows: list[int]) -> list[str]:
        """List what these runs have in common and at least half of the fleet lacks."""
        shared = [
            f"{key} {values[rows[0]]}"
            for key, values in self._values.items()
            if len({values[row] for row in rows}) == 1
            and 2 * self._counts[key][values[rows[0]]] <= len(values)
        ]
        return [f"with {', '.join(shared)}"] if shared else []

    def _names(self, rows: list[int]) -> str:
        named = [(machine(self.table.runs[row]), self.table.names[row]) for row in rows]
        return self._join([f"{where} ({file})" if where else file for where, file in named])

    def _join(self, words: list[str]) -> str:
        first = self.rules.first(words)
        return ", ".join(first) + (
            f" and {len(words) - len(first):,} more" if first != words else ""
        )

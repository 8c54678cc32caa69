"""Many runs as tables of integers, a row a run and a column a case, and votes on the columns."""

import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from conformance.compare import is_beyond_bound, outcome
from conformance.reports import counted
from conformance.results import Run

Codes = NDArray[np.integer]
Mask = NDArray[np.bool_]
ABSENT = 0  # the code of a missing case, and of a missing digest
NOT_RUN = "not run"  # for lack of memory, which says nothing about the case


class Table:
    """Keeps twelve bytes of each result as the runs are read, so a thousand runs fit in memory."""

    def __init__(self, runs: Iterable[tuple[str, Run]]) -> None:
        self.names: list[str] = []
        self.runs: list[Run] = []  # without their results
        self._columns: dict[str, int] = {}
        self._codes = {"missing": ABSENT, NOT_RUN: 1}
        self._failures: set[int] = set()
        rows = [self._reduce(name, run) for name, run in runs]

        self.ids = list(self._columns)
        self.labels = list(self._codes)  # what each code in `outcomes` stands for
        self.is_failure = np.array([code in self._failures for code in self._codes.values()])
        self.outcomes = np.zeros((len(rows), len(self.ids)), np.int32)
        self.digests = np.zeros(self.outcomes.shape, np.int64)
        for index, (outcomes, digests) in enumerate(rows):
            self.outcomes[index, : len(outcomes)] = outcomes
            self.digests[index, : len(digests)] = digests

    def _reduce(self, name: str, run: Run) -> tuple[Codes, Codes]:
        self.names.append(name)
        self.runs.append(replace(run, cases=[], sweeps=[]))
        results = run.results
        labels = [NOT_RUN if result.not_run else outcome(result) for result in results]
        bits = [hash(result.digest) if result.digest else ABSENT for result in results]
        for index, sweep in enumerate(run.sweeps, len(run.cases)):
            bits[index] = hash((sweep.result.digest, *(binade.digest for binade in sweep.binades)))
            if beyond := [binade.start for binade in sweep.binades if is_beyond_bound(binade)]:
                # The checksum tells apart two sweeps that are wrong in equally many binades.
                which = zlib.crc32(repr(sorted(beyond)).encode())
                labels[index] += f" in {counted(len(beyond), 'binade')} (set {which:08x})"
        codes = [self._codes.setdefault(label, len(self._codes)) for label in labels]
        self._failures.update(c for c, r in zip(codes, results, strict=True) if run.is_failure(r))

        columns = [self._columns.setdefault(result.id, len(self._columns)) for result in results]
        outcomes = np.zeros(len(self._columns), np.int32)
        digests = np.zeros(len(self._columns), np.int64)
        outcomes[columns], digests[columns] = codes, bits
        return outcomes, digests


def majority(codes: Codes, votes: Mask) -> tuple[Codes, Mask]:
    """Return each column's leading code, and whether over half of its votes went to that code.

    This is Boyer and Moore's vote, on all columns at once.
    """
    leader = np.zeros(codes.shape[1], codes.dtype)
    lead = np.zeros(codes.shape[1], int)
    for row, voting in zip(codes, votes, strict=True):
        leader = np.where(voting & (lead == 0), row, leader)
        lead += voting * np.where(row == leader, 1, -1)
    return leader, 2 * (votes & (codes == leader)).sum(axis=0) > votes.sum(axis=0)


def camps(codes: Codes, chosen: Mask) -> list[list[int]]:
    """Group the rows that have the same chosen cells, with the same codes. Most cells first."""
    found: dict[int, list[int]] = {}
    for row in np.flatnonzero(chosen.any(axis=1)):
        key = hash(chosen[row].tobytes() + codes[row, chosen[row]].tobytes())
        found.setdefault(key, []).append(int(row))
    return sorted(found.values(), key=lambda rows: -int(chosen[rows[0]].sum()))

"""What a run finds."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

Status = Literal["pass", "fail", "crash", "known", "unsupported", "accepted"]
# Those of any run. In a results file, an accepted case is a failure that names its entry.
STATUSES: tuple[Status, ...] = ("pass", "fail", "crash", "known", "unsupported")
KINDS = (
    "wrong",
    "unwritten",
    "stray-write",
    "changed-input",
    "unrepeatable",
    "refused",
    "exception",
    "example",
    "crash",
)

OPENING = "setup/open-target"  # what fails if a target cannot be opened; it is in no list


def selection_digest(case_ids: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(sorted(case_ids)).encode(), digest_size=8).hexdigest()


class Exit(IntEnum):
    """The exit codes of every command."""

    CONFORMS = 0
    FAILED = 1
    USAGE = 2
    NOT_TESTED = 3


def gravest(codes: Collection[Exit]) -> Exit:
    """A failure that was found outweighs whatever was left undone."""
    return Exit.FAILED if Exit.FAILED in codes else max(codes)


class Deviation(NamedTuple):
    """The worst error by each measure, among the elements that are beyond their bounds."""

    absolute: float
    ulps: float

    def __str__(self) -> str:
        return f"{self.absolute:.3g} absolute and {self.ulps:.3g} ULP"


def worst_deviation(deviations: Iterable[Deviation | None]) -> Deviation | None:
    """None stands for a fault that no limit excuses, and so outweighs the others."""
    found = list(deviations)
    if not found or None in found:
        return None
    return Deviation(*map(max, zip(*filter(None, found), strict=True)))


class Acceptance(NamedTuple):
    """One entry of a list of accepted deviations."""

    cases: str  # a glob
    measure: str  # a field of `Deviation`
    limit: float
    reason: str

    def __str__(self) -> str:
        return f"{self.limit:g} {'ULP' if self.measure == 'ulps' else 'absolute'} for {self.cases}"


@dataclass(slots=True)
class Result:
    """The outcome of one case."""

    id: str
    status: Status
    error: float | None = None  # the worst error, in ULP of the exact result; may be infinite
    digest: str | None = None  # of the output's bits; None where they need not repeat
    defects: tuple[str, ...] = ()  # the known defects that explain a `known` status
    kinds: tuple[str, ...] = field(default=(), kw_only=True)  # the ways in which it failed
    message: str = ""  # what went wrong, or why the target declined; may have several lines
    not_run: bool = False  # `unsupported` for want of memory or by the suite's fault, so exit 3
    engine_runs: int = 0  # the configurations that were judged, where a case has several
    engines_left: int = 0  # those that could not be
    # The results of those that did not pass, under ids that pin them. Only audits save them.
    at_fault: tuple["Result", ...] = field(default=(), compare=False)
    judged: tuple[str, ...] = field(default=(), compare=False)  # their names; not in files either
    engine: str | None = None  # that a program used, or would; the digest and the time are its
    microseconds: tuple[float, float] | None = None  # on the GPU: the fastest and slowest round
    deviation: Deviation | None = None  # of a failure that a limit could excuse
    accepted_by: Acceptance | None = None
    # Only an audit has the rest.
    calls: int = 0  # how often the program made this call
    trials: int = 0  # further runs of it, in a framework's search for an engine
    trials_left: int = 0  # those whose engines could not be judged
    assumed: tuple[str, ...] = ()  # what the log did not say
    risks: tuple["Result", ...] = ()  # faults that need extreme data or another engine


class Binade(NamedTuple):
    """A sweep's findings for the inputs that share one sign and one exponent."""

    start: float  # the input nearest to zero; infinite for the infinities and NaNs
    error: float  # the worst error, in ULP; may be infinite
    input: float  # where that error is; may be infinite or NaN
    bound: float  # the bound at that input, in ULP
    digest: str


@dataclass(slots=True)
class Sweep:
    """The outcome of checking every bit pattern of a dtype through one activation."""

    result: Result  # its id is sweep/MODE/DTYPE, then /coef=... where the mode has one
    correctly_rounded: float  # the share of all inputs, from 0 to 1
    binades: list[Binade]


@dataclass(slots=True)
class Run:
    """One run of cases or sweeps, on one target and one device."""

    target: str
    environment: dict[str, Any]  # flat: text, numbers and None
    cases: list[Result] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)
    complete: bool = True  # False if it was interrupted
    strict: bool = False  # whether known defects count as failures
    shard: tuple[int, int] | None = None  # (I, N), counted from 1
    selection: str = ""  # a digest of the ids selected before sharding, shared by all shards
    untested: str = ""  # what was asked for and did not run, and why
    seconds: float = 0.0
    is_audit: bool = False  # then each case is one of a program's calls
    acceptances: tuple[Acceptance, ...] = ()  # all that `--accept` listed

    @property
    def results(self) -> list[Result]:
        """The cases and the sweeps alike."""
        return [*self.cases, *(sweep.result for sweep in self.sweeps)]

    def accepted(self) -> dict[Acceptance, list[Result]]:
        """The results that each entry excused, which may be none."""
        excused: dict[Acceptance, list[Result]] = {entry: [] for entry in self.acceptances}
        for result in self.results:
            if result.accepted_by:
                excused.setdefault(result.accepted_by, []).append(result)
        return excused

    def is_failure(self, result: Result) -> bool:
        is_flawed = result.status == "known" or bool(result.risks)
        return result.status in ("fail", "crash") or (self.strict and is_flawed)

    def verdict(self) -> tuple[Exit, str]:
        """Return the exit code, and the line that every report leads with."""
        from conformance.results.verdict import (
            verdict_of,  # it needs NumPy, which `report` does without
        )

        verdict = verdict_of(self)
        return verdict.code, str(verdict)

"""What a run finds."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

Status = Literal["pass", "fail", "crash", "known", "unsupported"]
STATUSES: tuple[Status, ...] = ("pass", "fail", "crash", "known", "unsupported")


OPENING = "setup/open-target"  # what fails if a target cannot be opened; it is in no list


def selection_digest(case_ids: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(sorted(case_ids)).encode(), digest_size=8).hexdigest()


class Exit(IntEnum):
    """The exit codes of every command."""

    CONFORMS = 0
    FAILED = 1
    USAGE = 2
    NOT_TESTED = 3


@dataclass(slots=True)
class Result:
    """The outcome of one case."""

    id: str
    status: Status
    error: float | None = None  # the worst error, in ULP of the exact result; may be infinite
    digest: str | None = None  # of the output's bits; None where they need not repeat
    defects: tuple[str, ...] = ()  # the known defects that explain a `known` status
    message: str = ""  # what went wrong, or why the target declined; may have several lines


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

    @property
    def results(self) -> list[Result]:
        """The cases and the sweeps alike."""
        return [*self.cases, *(sweep.result for sweep in self.sweeps)]

    def is_failure(self, result: Result) -> bool:
        return result.status in ("fail", "crash") or (self.strict and result.status == "known")

    def verdict(self) -> tuple[Exit, str]:
        """Return the exit code, and the sentence that every report leads with."""
        results = self.results
        failed = sum(map(self.is_failure, results))
        tested = sum(result.status != "unsupported" for result in results)
        known = sum(result.status == "known" for result in results)
        if failed:
            code, text = Exit.FAILED, f"FAILED: {failed:,} of {tested:,} on {self.target}."
            text += "" if self.complete else " The run was interrupted."
        elif not self.complete:
            code, text = Exit.NOT_TESTED, f"INTERRUPTED after {tested:,} on {self.target}."
        elif not tested:
            code, text = Exit.NOT_TESTED, f"NOTHING TESTED on {self.target}."
        else:
            code, text = Exit.CONFORMS, f"CONFORMS: {tested - known:,} passed on {self.target}"
            text += f", and {known:,} showed known cuDNN defects." if known else "."
        return code, f"{text} {self.untested}".rstrip()

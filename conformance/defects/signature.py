"""How a known defect is recognised."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from conformance.case import Arrays, Box, Case
from conformance.numerics import Array, Estimate


class Finding(NamedTuple):
    """One way in which a case went wrong."""

    # wrong, unwritten, stray-write, changed-input, unrepeatable, refused, exception or crash
    kind: str
    text: str
    outputs: int = 0  # how many are wrong or unwritten

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


class Evidence(NamedTuple):
    """A box of an output that is beyond its bound."""

    case: Case
    inputs: Arrays
    box: Box
    estimate: Estimate  # before blending
    actual: Array
    old: Array
    target: str

    def redone(self, **inputs: Array) -> Estimate:
        """The estimate that other inputs would give."""
        return self.case.operation.estimate(self.case, {**self.inputs, **inputs}, self.box)

    def exact(self, name: str) -> Array:
        """The same box of an input that has the output's shape."""
        return self.inputs[name][self.box].astype(self.estimate.value.dtype)


class Severity(StrEnum):
    """What a defect does to a program that meets it, the gravest first."""

    WRONG_VALUE = "wrong value"  # silently: no right digit, no output, or a write out of bounds
    CRASH = "crash"  # the process dies, or a valid call fails
    ACCURACY = "accuracy"  # some last digits, or a result in the range of the subnormals


@dataclass(frozen=True)
class Defect:
    """A defect, with a signature of one of two kinds.

    A `model` gives the values that the defect produces, and explains only the elements that it
    predicts. `symptoms` are the beginnings of the findings that it explains, for up to `extent`
    outputs, and only if the `control` case, which lacks the cause, comes out right.
    """

    name: str
    severity: Severity
    summary: str
    case: str  # a minimal one, on the first of `targets`
    targets: tuple[str, ...]
    applies: Callable[[Case], bool]
    model: Callable[[Evidence], Estimate] | None = None
    symptoms: Collection[str] = ()
    extent: Callable[[Case], int] | None = None
    control: Callable[[Case], Case] | None = None
    intermittent: bool = False  # it shows in some runs of a case and not in others
    seen_on: tuple[str, ...] = ("9.14.0", "9.19.0")

    def explains(self, case: Case, finding: Finding) -> bool:
        if not str(finding).startswith(tuple(self.symptoms)):
            return False
        return self.extent is None or finding.outputs <= self.extent(case)

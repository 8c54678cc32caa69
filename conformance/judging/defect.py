"""How a known defect is recognised."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from conformance.cases import engines
from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import Array, Estimate
from conformance.cases.shapes import Box
from conformance.judging.finding import Finding

# The targets on which a defect may show. The array functions keep their users from most.
RAW = ("cudnn",)
GRAPH = ("cudnn-graph",)
BOTH = (*RAW, *GRAPH)
DEFAULTS = ("cudnn-arrays", "cudnn-bind")
# The releases on which defects have been looked for.
OLDER, NEWER = ("9.14.0",), ("9.19.0",)


class Evidence(NamedTuple):
    """A box of an output that is beyond its bound."""

    case: Case
    inputs: Arrays
    box: Box
    estimate: Estimate  # before blending
    actual: Array
    old: Array
    target: str
    output: str

    def redone(self, **inputs: Array) -> Estimate:
        """The estimate that other inputs would give."""
        return self.case.operation.estimate(
            self.case, {**self.inputs, **inputs}, self.box, self.output
        )

    def exact(self, name: str) -> Array:
        """The same box of an input that has the output's shape."""
        return self.inputs[name][self.box].astype(self.estimate.value.dtype)

    def instead(self, where: Array, value: Array | float) -> Self:
        """This evidence, with another value expected in some places."""
        values = np.where(where, value, self.estimate.value)
        return self._replace(estimate=self.estimate._replace(value=values))

    def wider(self, more: Array) -> Self:
        """This evidence, with more error allowed."""
        error = np.fmax(more, 0) + (0 if self.estimate.error is None else self.estimate.error)
        return self._replace(estimate=self.estimate._replace(error=error))


class Symptom(NamedTuple):
    """The findings of one kind whose text begins in a certain way, perhaps in one output."""

    kind: str
    beginning: str = ""
    tensor: str = ""

    def fits(self, finding: Finding) -> bool:
        is_there = self.tensor in ("", finding.tensor)
        return finding.kind == self.kind and finding.text.startswith(self.beginning) and is_there


WRONG, UNWRITTEN, STRAY_WRITE = map(Symptom, ("wrong", "unwritten", "stray-write"))
GARBLED = (WRONG, UNWRITTEN, STRAY_WRITE, Symptom("unrepeatable"))
ILLEGAL_ADDRESS = Symptom("crash", "sticky CUDA error 700")
MISALIGNED_ADDRESS = Symptom("crash", "sticky CUDA error 716")


class Severity(StrEnum):
    """What a defect does to a program that meets it, the gravest first."""

    WRONG_VALUE = "wrong value"  # silently: no right digit, no output, or a write out of bounds
    CRASH = "crash"  # the process dies, or a valid call fails
    ACCURACY = "accuracy"  # some last digits, a subnormal result, or the quality of random draws


@dataclass(frozen=True)
class Defect:
    """A defect, with a signature of one of two kinds.

    A `model` changes the estimate to the values that the defect produces, and explains only the
    elements that it predicts. `symptoms` are the findings that it explains, for up to `extent`
    outputs, and only if the `control` case, which lacks the cause, comes out right.
    """

    name: str
    severity: Severity
    summary: str
    case: str  # a minimal one, on the first of `targets`
    targets: tuple[str, ...]
    applies: Callable[[Case], bool]  # it is only asked about its own operation's cases
    model: Callable[[Evidence], Evidence] | None = None
    tolerance: Callable[[Case], float | None] | None = None  # the model's, as `Operation` has it
    symptoms: Collection[Symptom] = ()
    extent: Callable[[Case], int] | None = None
    control: Callable[[Case], Case] | None = None
    intermittent: bool = False  # it shows in some runs of a case and not in others
    is_slow: bool = False  # its case would hold up the default run, and so is among the large ones
    seen_on: tuple[str, ...] = OLDER + NEWER
    fixed_in: str = ""  # the release that public reports name; it has not been tried

    def explains(self, case: Case, finding: Finding) -> bool:
        if not any(symptom.fits(finding) for symptom in self.symptoms):
            return False
        return self.extent is None or finding.outputs <= self.extent(case)


def when(
    modes: str, directions: Collection[str], also: Callable[[Case], object] = lambda case: True
) -> Callable[[Case], bool]:
    names = frozenset(modes.split())
    return lambda case: case.mode in names and case.direction in directions and bool(also(case))


def is_16_bit(case: Case) -> bool:
    return case.format.dtype.itemsize == 2


def suspects(case: Case, target: str) -> list[Defect]:
    """The defects that may show in a case. Targets other than cuDNN's have none."""
    if target in RAW and case.options.get(engines.GRAPH):
        (target,) = GRAPH
    return [
        item for item in case.operation.defects if target in item.targets and item.applies(case)
    ]

"""A reference example: a public program, judged by its own tolerance and by the suite's."""

from typing import Any, NamedTuple

import numpy as np

from conformance.cases.case import Arrays
from conformance.cases.ids import parse
from conformance.judging.checks import run_case
from conformance.judging.finding import Finding
from conformance.results import Result
from conformance.targets.base import Target

ULP = 2.0**-23  # of a float32 near 1


class Example(NamedTuple):
    like: str  # the id that the case has, but for its input
    x: Any
    listed: Any
    absolute: Any = 0.0
    relative: float = 0.0

    def run(self, target: Target) -> Result:
        case = parse(self.like)
        x = np.asarray(self.x, np.float32).reshape(case.shape)
        return run_case(case, target, {next(iter(case.tensors)): x}, self.compare)

    def compare(self, outputs: Arrays) -> list[Finding]:
        (output,) = outputs.values()
        actual, listed = output.ravel().astype(float), np.ravel(self.listed)
        close = abs(actual - listed) <= self.absolute + self.relative * abs(listed)
        if close.all():
            return []
        at = int(close.argmin())
        text = f"at {at}, the example lists {listed[at]}, and the actual value is {actual[at]}"
        return [Finding("example", f"{text}\ninput: x = {np.ravel(self.x)[:50].tolist()}")]

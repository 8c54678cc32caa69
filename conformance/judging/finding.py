"""The ways in which a case can go wrong."""

from typing import NamedTuple

from conformance.results import Deviation


class Finding(NamedTuple):
    """One way in which a case went wrong."""

    kind: str  # one of `results.KINDS`
    text: str
    outputs: int = 0  # how many are wrong, unwritten or out of bounds
    tensor: str = ""  # the output that has them
    deviation: Deviation | None = None  # only if all of them are finite values that are off

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


class FindingError(Exception):
    """A finding from before the call that is judged."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding

"""Turning failures into accepted deviations."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from conformance.errors import UsageError
from conformance.results import Acceptance, Result
from conformance.targets import CUDNN_TARGETS


def check_target(name: str) -> None:
    if name in CUDNN_TARGETS:
        raise UsageError(f"{name} has known defects, and takes no list of accepted deviations")


def excuse(result: Result, entries: Sequence[Acceptance]) -> None:
    """Accept a failure by the first entry that covers it, or say why the matching ones do not."""
    if result.status != "fail":
        return
    matching = [entry for entry in entries if fnmatchcase(result.id, entry.cases)]
    objections = []
    for entry in matching:
        if result.deviation is None:
            objections.append("a limit excuses only finite values, in a case with no other fault")
        elif (worst := getattr(result.deviation, entry.measure)) <= entry.limit:
            result.status, result.accepted_by = "accepted", entry
            return
        else:
            objections.append(f"an error of {worst:.6g} is beyond the limit of {entry}")
    result.message += "".join(f"\nnot accepted: {text}" for text in dict.fromkeys(objections))

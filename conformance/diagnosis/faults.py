"""What a check found."""

from typing import NamedTuple

from cudnn_ctypes._internal.machine import Problem


class Faults(NamedTuple):
    """Problems make an installation broken. Notes tell of what may hurt other programs."""

    problems: list[Problem]
    notes: list[str]

    def add(self, problem: Problem, *, is_fatal: bool) -> None:
        if is_fatal:
            self.problems.append(problem)
        else:
            self.notes.append(str(problem))

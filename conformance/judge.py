"""Judging an output against its reference, element by element."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import xxhash

from conformance.case import Arrays, Box, Case
from conformance.defects import suspects
from conformance.defects.signature import Evidence, Finding
from conformance.numerics import Array, Estimate, Ints, measure

SHOWN_VALUES = 12


def digest(output: Array) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(output).reshape(-1).view(np.uint8).data)


@dataclass
class _Misses:
    count: int = 0
    example: str = ""


@dataclass
class Tally:
    """What the boxes of one output add up to."""

    case: Case
    target: str
    error: float = 0.0  # the worst, in ULP
    bound: float = 0.0  # at the worst error
    worst_input: float = math.nan
    judged: int = 0
    blunt: int = 0  # outputs whose bound is so wide that meeting it shows little
    correctly_rounded: int = 0
    defects: dict[str, str] = field(default_factory=dict)  # by name, with an example
    _misses: dict[str, _Misses] = field(default_factory=dict)

    def add(self, inputs: Arrays, output: Array, old: Array) -> None:
        """Judge a whole output, which held `old` before the call."""
        with np.errstate(all="ignore"):
            for box in self.case.operation.boxes(self.case):
                self._add_box(inputs, output[box], old[box], box)

    def findings(self) -> list[Finding]:
        return [
            Finding(
                kind, f"{misses.count:,} of {self.judged:,} outputs. {misses.example}", misses.count
            )
            for kind, misses in self._misses.items()
        ]

    def _add_box(self, inputs: Arrays, actual: Array, old: Array, box: Box) -> None:
        case, number = self.case, self.case.number
        alpha, beta = case.held(case["alpha"]), case.held(case["beta"])
        estimate = case.operation.estimate(case, inputs, box)
        expected = estimate.blended(number, alpha, beta, old)
        error, bound = measure(actual, expected, number)
        bits = actual.view(number.bits)
        poisoned = bits == number.poison
        if poisoned.any() and not number.is_integer:
            # Even where NaN is right or anything goes, the output must have been written.
            error[poisoned & (bits == old.view(number.bits)) & (not case["inplace"])] = np.inf
        largest = float(error.max())
        if largest > self.error or not self.judged:
            self.error, worst = largest, np.unravel_index(error.argmax(), error.shape)
            self.bound = float(np.broadcast_to(bound, error.shape)[worst])
            if case.operation.name == "activation":
                self.worst_input = float(inputs["x"][box][worst])
        free = 0 if expected.free is None else np.broadcast_to(expected.free, error.shape).sum()
        self.judged += error.size - int(free)
        if case.operation.has_sums and expected.error is not None:
            size = abs(expected.value)  # a result of exactly 0 is telling, whatever its bound
            is_blunt = (16 * expected.error > size) & (size > 0) & (bound > 4)
            self.blunt += int(np.count_nonzero(is_blunt))
        rounded = error.size if largest <= 0.5 else np.count_nonzero(error <= 0.5)
        self.correctly_rounded += int(rounded - free)
        if isinstance(bound, float) and largest <= bound:
            return
        wrong = (error > bound) | np.isinf(error)
        if not wrong.any():
            return

        def example(mask: Array) -> str:
            at = np.unravel_index(np.where(mask, error, -1).argmax(), mask.shape)
            index = tuple(int(i + part.start) for i, part in zip(at, box, strict=True))
            limit = float(np.broadcast_to(bound, error.shape)[at])
            return (
                f"At {index}: expected {expected.value[at]!s}, actual {float(actual[at])!r}, "
                f"error {error[at]:.4g} ULP, bound {limit:.4g}\n{self._inputs(inputs, index)}"
            )

        untouched = bits == old.view(number.bits)
        explicable = ~(poisoned & untouched)
        for defect in suspects(case, self.target):
            if defect.model and wrong.any():
                flawed = defect.model(
                    Evidence(case, inputs, box, estimate, actual, old, self.target)
                )
                explained = wrong & explicable & _within(actual, flawed, case, old)
                if explained.any():
                    self._note_defect(defect.name, explained, example)
                    wrong &= ~explained
        if (wrong & ~untouched).any():  # then an old value among the wrong ones is a coincidence
            untouched &= poisoned
        for kind, mask in ("unwritten", wrong & untouched), ("wrong", wrong & ~untouched):
            if count := int(np.count_nonzero(mask)):
                misses = self._misses.setdefault(kind, _Misses())
                misses.count += count
                misses.example = misses.example or example(mask)

    def _note_defect(self, name: str, mask: Array, example: Callable[[Array], str]) -> None:
        if name not in self.defects:
            self.defects[name] = example(mask)

    def _inputs(self, inputs: Arrays, index: Ints) -> str:
        shown = []
        for name, source in self.case.operation.sources(self.case, index).items():
            values = np.asarray(inputs[name][source])
            text = " ".join(repr(float(value)) for value in values.flat[:SHOWN_VALUES])
            more = f" ... ({values.size:,} values)" if values.size > SHOWN_VALUES else ""
            shown.append(f"{name} = {text}{more}")
        return f"input: {'; '.join(shown)}"


def _within(actual: Array, estimate: Estimate, case: Case, old: Array) -> Array:
    blended = estimate.blended(case.number, case.held(case["alpha"]), case.held(case["beta"]), old)
    error, bound = measure(actual, blended, case.number)
    result: Array = error <= bound
    return result

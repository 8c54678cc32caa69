"""Judging an output against its reference, element by element."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import xxhash

from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import Array, Estimate, Format, Ints, measure
from conformance.cases.shapes import Box
from conformance.judging.defect import Evidence, suspects
from conformance.judging.finding import Finding
from conformance.results import Deviation, worst_deviation

SHOWN_VALUES = 12


def digest(*outputs: Array) -> str:
    hasher = xxhash.xxh3_64()
    for output in outputs:
        hasher.update(np.ascontiguousarray(output).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()


@dataclass
class _Misses:
    count: int = 0
    example: str = ""
    deviation: Deviation | None = Deviation(0.0, 0.0)  # noqa: RUF009


@dataclass
class Tally:
    """What the boxes of one output add up to."""

    case: Case
    target: str
    output: str
    error: float = 0.0  # the worst, in ULP
    bound: float = 0.0  # at the worst error
    worst_input: float = math.nan
    judged: int = 0
    inconclusive: int = 0  # outputs whose bound is so wide that meeting it shows little
    correctly_rounded: int = 0
    defects: dict[str, str] = field(default_factory=dict)  # by name, with an example
    _misses: dict[str, _Misses] = field(default_factory=dict)

    def add(self, inputs: Arrays, output: Array, old: Array) -> None:
        """Judge a whole output, which held `old` before the call."""
        with np.errstate(all="ignore"):
            for box in self.case.operation.boxes(self.case, self.output):
                self._add_box(inputs, output[box], old[box], box)

    def findings(self) -> list[Finding]:
        whole = f"{self.judged:,} outputs" + f" in {self.output}" * (len(self.case.outputs) > 1)
        return [
            Finding(
                kind,
                f"{misses.count:,} of {whole}. {misses.example}",
                misses.count,
                self.output,
                misses.deviation,
            )
            for kind, misses in self._misses.items()
        ]

    def _add_box(self, inputs: Arrays, actual: Array, old: Array, box: Box) -> None:
        case, operation, tensor = self.case, self.case.operation, self.case.tensors[self.output]
        format, estimate = tensor.format, operation.estimate(case, inputs, box, self.output)
        expected = operation.stored(case, estimate, old)
        # The first box is always measured, since it gives the bound that is shown for no error.
        if self.judged and operation.is_elementwise and _is_exact(actual, expected):
            self.judged += actual.size
            self.correctly_rounded += actual.size
            return
        error, bound = measure(actual, expected, format)
        bits = actual.view(format.bits)
        poisoned = bits == format.poison
        if poisoned.any() and not format.is_integer:
            # Even where NaN is right or anything goes, the output must have been written.
            error[poisoned & (bits == old.view(format.bits)) & (not tensor.replaces)] = np.inf
        largest = float(error.max())
        if largest > self.error or not self.judged:
            self.error, worst = largest, np.unravel_index(error.argmax(), error.shape)
            self.bound = float(np.broadcast_to(bound, error.shape)[worst])
            if operation.is_elementwise:
                self.worst_input = float(next(iter(inputs.values()))[box][worst])
        free = 0 if expected.free is None else np.broadcast_to(expected.free, error.shape).sum()
        self.judged += error.size - int(free)
        if not operation.is_elementwise and expected.error is not None:
            size = abs(expected.value)  # a result of exactly 0 is telling, whatever its bound
            is_inconclusive = (16 * expected.error > size) & (size > 0) & (bound > 4)
            self.inconclusive += int(np.count_nonzero(is_inconclusive))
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
                f"error {error[at]:.4g} ULP, bound {limit:.4g}{self._inputs(inputs, index)}"
            )

        untouched = bits == old.view(format.bits)
        explicable = ~(poisoned & untouched)
        for defect in suspects(case, self.target):
            if defect.model and wrong.any():
                found = Evidence(case, inputs, box, estimate, actual, old, self.target, self.output)
                explained = wrong & explicable & _is_as_expected(defect.model(found))
                if explained.any():
                    self._note_defect(defect.name, explained, example)
                    wrong &= ~explained
        # An old value may be a coincidence, but no limit must excuse one that is not.
        may_be_unwritten = (wrong & untouched).any()
        deviation = None if may_be_unwritten else _deviation(actual, expected, error, wrong, format)
        if (wrong & ~untouched).any():  # then an old value among the wrong ones is a coincidence
            untouched &= poisoned
        for kind, mask in ("unwritten", wrong & untouched), ("wrong", wrong & ~untouched):
            if count := int(np.count_nonzero(mask)):
                misses = self._misses.setdefault(kind, _Misses())
                misses.count += count
                misses.example = misses.example or example(mask)
                misses.deviation = worst_deviation([misses.deviation, deviation])

    def _note_defect(self, name: str, mask: Array, example: Callable[[Array], str]) -> None:
        if name not in self.defects:
            self.defects[name] = example(mask)

    def _inputs(self, inputs: Arrays, index: Ints) -> str:
        shown = []
        for name, source in self.case.operation.sources(self.case, index, self.output).items():
            values = np.asarray(inputs[name][source])
            text = " ".join(repr(float(value)) for value in values.flat[:SHOWN_VALUES])
            more = f" ... ({values.size:,} values)" if values.size > SHOWN_VALUES else ""
            shown.append(f"{name} = {text}{more}")
        return f"\ninput: {'; '.join(shown)}" if shown else ""


def _is_exact(actual: Array, expected: Estimate) -> bool:
    """Whether every output equals its exact value, as in most binades. No NaN does, nor poison."""
    value = expected.value
    if expected.free is not None or float(actual.flat[0]) != value.flat[0]:
        return False
    return bool((actual.astype(value.dtype) == value).all())


def _deviation(
    actual: Array, expected: Estimate, error: Array, wrong: Array, format: Format
) -> Deviation | None:
    """How far off the wrong elements are, unless one of them is or should be NaN or infinite."""
    if not wrong.any():
        return None
    value = np.broadcast_to(expected.value, wrong.shape)[wrong]
    value = np.clip(value, -128, 127) if format.is_integer else value
    found = actual[wrong].astype(format.exact)
    if not (np.isfinite(found).all() and np.isfinite(format.rounded(value)).all()):
        return None
    # An error too small for a float is still not 0.
    absolute = max(float(abs(found - value).max()), math.ulp(0))
    return Deviation(absolute, float(error[wrong].max())) if absolute < math.inf else None


def _is_as_expected(found: Evidence) -> Array:
    expected = found.case.operation.stored(found.case, found.estimate, found.old)
    error, bound = measure(found.actual, expected, found.case.tensors[found.output].format)
    result: Array = error <= bound
    return result

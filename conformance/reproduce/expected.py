"""What a program compares an output with. All of it comes from the suite's reference and judge."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import Array, Estimate, Format, Ints, measure
from conformance.cases.shapes import Box

FEW = 64  # up to so many elements, each is a witness
WORST = 12  # witnesses that were furthest beyond their bounds on the GPU, or nearest to them
BY_PLACE, BY_VALUE = 12, 20  # those that are spread over the tensor, and over its values
SAMPLED_BOXES = 16
MOST_ESTIMATED = 2**25  # elements; beyond this, with no result to judge, only some boxes are


class Witness(NamedTuple):
    number: int  # in row-major order
    expected: float
    lowest: float
    highest: float


class Expectation(NamedTuple):
    witnesses: list[Witness]
    ranges: list[tuple[int, int]]  # the elements that must be written
    may_be_nan: bool
    checksum: int | None  # where each element has one right value


class _Element(NamedTuple):
    number: int
    estimate: Estimate  # with arrays of one value


def expectation(case: Case, inputs: Arrays, output: str, actual: Array | None) -> Expectation:
    """`inputs` include an output's old contents, if they count. `actual` is what a GPU gave."""
    operation, (shape, format, *_) = case.operation, case.tensors[output]
    boxes, size = list(operation.boxes(case, output)), math.prod(shape)
    sampled, places = set(_spread(len(boxes), SAMPLED_BOXES)), _places(shape)
    held = inputs.get(case.tensors[output].replaces or output)
    is_whole = actual is not None or size <= MOST_ESTIMATED
    chosen: list[_Element] = []
    varied: list[_Element] = []
    worst: list[tuple[float, _Element]] = []
    may_be_nan, is_exact, checksum = not is_whole, is_whole, 0
    for count, box in enumerate(boxes):
        if not is_whole and count not in sampled:
            continue
        old = np.zeros(()) if held is None else held[box]
        estimate = operation.stored(case, operation.estimate(case, inputs, box, output), old)
        numbers, estimate, is_judged = _flattened(estimate, box, shape)
        may_be_nan |= not is_judged.all() or bool(np.isnan(estimate.value).any())
        is_exact &= bool(is_judged.all()) and estimate.error is None and not estimate.ulps
        if is_exact:
            checksum += _checksum(format.rounded(estimate.value), numbers)
        chosen += _elements(numbers, estimate, np.flatnonzero(np.isin(numbers, places) & is_judged))
        if count in sampled:
            judged = np.flatnonzero(is_judged)
            varied += _elements(numbers, estimate, judged[_by_value(estimate.value[judged])])
        if actual is not None:
            excess = np.where(is_judged, _excess(actual[box].ravel(), estimate, format), 0)
            beats = np.flatnonzero(excess > (worst[-1][0] if len(worst) == WORST else 0))
            top = beats[np.argsort(-excess[beats], kind="stable")[:WORST]]
            worst += zip(excess[top], _elements(numbers, estimate, top), strict=True)
            worst = sorted(worst, key=lambda pair: -pair[0])[:WORST]
    values = np.array([element.estimate.value[0] for element in varied])
    chosen += [varied[place] for place in _by_value(values)] + [element for _, element in worst]
    witnesses = sorted(_witnesses(list({e.number: e for e in chosen}.values()), format))
    return Expectation(
        witnesses, ranges_of(boxes, shape), may_be_nan, checksum % 2**64 if is_exact else None
    )


def ranges_of(boxes: Sequence[Box], shape: Ints) -> list[tuple[int, int]]:
    """The runs of elements that some boxes cover."""
    size = math.prod(shape)
    if sum(math.prod(part.stop - part.start for part in box) for box in boxes) == size:
        return [(0, size)]
    is_covered = np.zeros(shape, bool)
    for box in boxes:
        is_covered[box] = True
    edges = np.flatnonzero(np.diff(is_covered.ravel(), prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _spread(count: int, most: int) -> list[int]:
    """Evenly spaced places among `count`, with both ends."""
    return list(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def _places(shape: Ints) -> list[int]:
    if (size := math.prod(shape)) <= FEW:
        return list(range(size))
    ends = itertools.product(*(sorted({0, n - 1}) for n in shape))
    corners = [int(np.ravel_multi_index(corner, shape)) for corner in ends]
    return _spread(size, BY_PLACE) + [corners[n] for n in _spread(len(corners), BY_PLACE)]


def _by_value(values: Array) -> Array:
    """The places of values that range from the least to the greatest, and of a NaN."""
    _, firsts = np.unique(values, return_index=True)
    return firsts[_spread(len(firsts), BY_VALUE)]


def _flattened(estimate: Estimate, box: Box, shape: Ints) -> tuple[Array, Estimate, Array]:
    """A box's element numbers and estimate along one axis, and where anything is promised."""
    numbers = np.zeros((), np.int64)
    for part, n in zip(box, shape, strict=True):
        numbers = np.add.outer(numbers * n, np.arange(part.start, part.stop))

    def flat(array: Array | bool) -> Array:
        return np.broadcast_to(array, numbers.shape).ravel()

    value, error, ulps, free = estimate
    plain = Estimate(flat(value), None if error is None else flat(error), ulps)
    return numbers.ravel(), plain, ~flat(False if free is None else free)


def _elements(numbers: Array, estimate: Estimate, places: Array) -> Iterator[_Element]:
    value, error, ulps, _ = estimate
    for place in places:
        own = Estimate(value[[place]], None if error is None else error[[place]], ulps)
        yield _Element(int(numbers[place]), own)


def _excess(actual: Array, estimate: Estimate, format: Format) -> Array:
    """Each error as a share of its bound."""
    error, bound = measure(actual, estimate, format)
    return np.nan_to_num((error / bound).astype(np.float64))


def _checksum(values: Array, numbers: Array) -> int:
    """As `Report::scan` in helpers.cu adds it up."""
    wide = values.astype(np.float64) + 0.0
    bits = np.where(np.isnan(wide), np.uint64(1), wide.view(np.uint64))
    bits = ((bits ^ bits >> 32) + (numbers.astype(np.uint64) << 32)) * np.uint64(0x9E3779B97F4A7C15)
    return int((bits ^ bits >> 29).sum())


def _witnesses(elements: Sequence[_Element], format: Format) -> Iterator[Witness]:
    groups: dict[tuple[bool, float], list[_Element]] = {}
    for element in elements:
        groups.setdefault((element.estimate.error is None, element.estimate.ulps), []).append(
            element
        )
    for (has_no_error, ulps), group in groups.items():
        value = np.concatenate([element.estimate.value for element in group])
        errors = [e.estimate.error for e in group if e.estimate.error is not None]
        estimate = Estimate(value, None if has_no_error else np.concatenate(errors), ulps)
        columns = value, *allowed(estimate, format)
        for element, *row in zip(group, *columns, strict=True):
            yield Witness(element.number, *map(float, row))


def allowed(estimate: Estimate, format: Format) -> tuple[Array, Array]:
    """The lowest and the highest value that the judge accepts, found by asking it."""
    nearest = format.rounded(estimate.value)
    extreme = np.array([-math.inf, math.inf])
    ends = []
    for limit in _ranks(format.rounded(extreme), format):
        good, bad = _ranks(nearest, format), np.full(len(nearest), limit + (1 if limit > 0 else -1))
        good, bad = good.astype(object), bad.astype(object)  # their sum may not fit 64 bits
        while (is_open := (abs(good - bad) > 1) & ~np.isnan(estimate.value)).any():
            middle = np.where(is_open, (good + bad) // 2, good)
            error, bound = measure(_values(middle, format), estimate, format)
            passes = (error <= bound) & ~np.isinf(error)
            good, bad = np.where(passes, middle, good), np.where(passes, bad, middle)
        ends.append(_values(good, format))
    return ends[0], ends[1]


def _ranks(values: Array, format: Format) -> Array:
    """Number a format's values in their order, with 0 for zero."""
    if format.is_integer:
        return values.astype(np.int64)
    sizes = abs(values).view(format.bits).astype(np.int64)
    return np.where(np.signbit(values), -sizes, sizes)


def _values(ranks: Array, format: Format) -> Array:
    if format.is_integer:
        return ranks.astype(format.dtype)
    sizes = abs(ranks).astype(format.bits).view(format.dtype)
    return np.where(ranks < 0, -sizes, sizes)

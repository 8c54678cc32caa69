"""A normalization's inputs. Each group has a mean and a spread of its own."""

import math
from collections.abc import Callable

import numpy as np

from conformance.cases.case import Case
from conformance.cases.data import PERIOD, RandomStream
from conformance.cases.numerics import Array, Ints
from conformance.operations.norm import geometry

_SPIKE = 256  # spreads
_FURTHEST_MEAN = 2**30  # spreads


class _Groups:
    """Random numbers for a case: one for each group, or one for each element."""

    def __init__(self, case: Case, shape: Ints) -> None:
        self.case, self.shape, self.axes = case, shape, geometry.group_axes(case)
        self.small = tuple(1 if axis in self.axes else n for axis, n in enumerate(shape))
        self.number = np.arange(math.prod(self.small)).reshape(self.small)

    def drawn(self, name: str, shape: Ints, how: Callable[[RandomStream], Array]) -> Array:
        count = min(math.prod(shape), PERIOD)
        stream = RandomStream(f"{self.case.seed} {name}", count, self.case.format)
        return np.resize(how(stream), shape)

    def sizes(self, name: str, low: int, high: int) -> Array:
        """Of either sign, from 2^low up to twice 2^high."""
        return self.drawn(name, self.small, lambda stream: stream.binades(low, high))

    def noise(self, name: str = "x") -> Array:
        """Around 0, with a standard deviation of 0.8."""
        return self.drawn(name, self.shape, RandomStream.typical) / 2

    def one_place(self) -> Array:
        """A mask of one element in each group: its last, its first, or any."""
        extents = tuple(n if axis in self.axes else 1 for axis, n in enumerate(self.shape))
        size = math.prod(extents)
        anywhere = self.drawn("place", self.small, lambda stream: stream.integers(0, size - 1))
        places = np.choose(self.number % 3, [size - 1, 0, anywhere])
        result: Array = np.arange(size).reshape(extents) == places
        return result


def _typical(groups: _Groups) -> Array:
    spread = abs(groups.sizes("spread", -1, 0))
    result: Array = (groups.noise() + groups.sizes("mean", -2, 0)) * spread
    return result


def _large_mean(groups: _Groups) -> Array:
    """As far from 0 as the format resolves, and as a plain sum's worst error allows."""
    format = groups.case.format
    margin = 256 if groups.case.is_gradient else 32  # dscale adds up the errors of many groups
    summable = 1 / (margin * (geometry.group_size(groups.case) + 4) * format.working.unit)
    furthest = min(2 ** (format.precision - 2), summable, _FURTHEST_MEAN)
    result: Array = groups.noise() + furthest * groups.sizes("mean", -3, -1)
    return result


def _constant(groups: _Groups) -> Array:
    values = np.where(groups.number % 4 == 1, 0, groups.sizes("mean", -8, 4))
    return np.broadcast_to(values, groups.shape)


def _large(groups: _Groups) -> Array:
    """In float16, the squares are out of range."""
    return _typical(groups) * (2**10 if groups.case.dtype == "float16" else 2**20)


def _nan(groups: _Groups) -> Array:
    return np.where(groups.one_place() & (groups.number % 4 == 1), np.nan, _typical(groups))


def _mixed(groups: _Groups) -> Array:
    kinds = [PATTERNS[name](groups) for name in ("large_mean", "small", "large", "constant")]
    result: Array = np.choose(groups.number // 2 % len(kinds), kinds)
    return result


PATTERNS: dict[str, Callable[[_Groups], Array]] = {
    "typical": _typical,
    "large_mean": _large_mean,
    "constant": _constant,
    "small": lambda groups: _typical(groups) * 2**-9,  # the variance is near the default epsilon
    "large": _large,
    "spike": lambda groups: _typical(groups) + _SPIKE * groups.one_place(),
    "nan": _nan,
    "mixed": _mixed,
}


def inputs(case: Case) -> dict[str, Array]:
    groups = _Groups(case, (1, *case.shape[1:]) if case["in"] == "broadcast" else case.shape)
    x = np.broadcast_to(case.format.rounded(PATTERNS[case["data"]](groups)), case.shape)
    parameters = geometry.full_shape(case, "scale")
    values = {
        "scale": groups.drawn("scale", parameters, lambda stream: stream.binades(-1, 0)),
        "bias": groups.drawn("bias", parameters, RandomStream.typical) / 4,
    }
    if case.is_gradient:  # with a mean, and a share of x, so that neither sum is near 0
        values["dy"] = groups.noise("dy") + groups.noise() / 2 + 0.5
        values |= statistics(case, x)
    elif "running_var" in case.tensors:
        mean, variance = (np.nan_to_num(moment) for moment in _moments(case, x))
        values["running_mean"] = mean + np.sqrt(variance) * groups.sizes("running_mean", -2, -1)
        values["running_var"] = variance * abs(groups.sizes("running_var", -1, 0))
        stored = case.format.working.rounded(values["running_var"]).astype(np.float64)
        values["inverse_std"] = 1 / np.sqrt(stored + case["epsilon"])
    found = {"x": x}
    for name, tensor in case.tensors.items():
        if name in values and (name in geometry.RUNNING or name not in case.outputs):
            full = np.broadcast_to(
                tensor.format.rounded(values[name]), geometry.full_shape(case, name)
            )
            found[name] = full.reshape(tensor.shape)
    return found


def statistics(case: Case, x: Array) -> dict[str, Array]:
    """Those that a gradient is given, before they are rounded."""
    mean, variance = _moments(case, x)
    return {"mean": mean, "inverse_std": 1 / np.sqrt(variance + case["epsilon"])}


def _moments(case: Case, x: Array) -> tuple[Array, Array]:
    """The mean and the variance. Unlike sum, cumsum adds in one fixed order."""

    def average(values: Array) -> Array:
        for axis in reversed(geometry.group_axes(case)):
            values = values.cumsum(axis).take([-1], axis)
        return values / geometry.group_size(case)

    shape = geometry.full_shape(case, "mean")
    mean, variance = np.zeros(shape), np.zeros(shape)
    for box in geometry.group_boxes(case):
        part, values = geometry.part_of(box, shape), x[box].astype(np.float64)
        if case.mode != "rms":
            mean[part] = average(values)
        variance[part] = average(np.square(values - mean[part]))
    return mean, variance

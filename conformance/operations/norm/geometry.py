"""A normalization's tensors, and the groups of elements that share their statistics."""

import math
from collections.abc import Iterator

from conformance.cases.case import Case, Role, TensorSpec
from conformance.cases.numerics import Ints
from conformance.cases.shapes import Box, boxes
from cudnn_ctypes._internal.calls import norm

MODES = tuple(norm.MODES)
BY_CHANNEL, DATA, PARAMETERS = norm.BY_CHANNEL, norm.DATA, norm.PARAMETERS
STATISTICS, RUNNING = norm.STATISTICS, norm.RUNNING
_BOX = 2**16  # elements


def group_axes(case: Case) -> Ints:
    """The axes over which the statistics are taken."""
    rank = len(case.shape)
    if case.mode in BY_CHANNEL:
        return (0,) * (case.mode == "batch") + tuple(range(2, rank))
    return tuple(range(rank - case["axes"], rank))


def shared_axes(case: Case) -> Ints:
    """The axes along which the parameters are the same."""
    rank = len(case.shape)
    return (0, *range(2, rank)) if case.mode in BY_CHANNEL else tuple(range(rank - case["axes"]))


def group_size(case: Case) -> int:
    return math.prod(case.shape[axis] for axis in group_axes(case))


def full_shape(case: Case, name: str) -> Ints:
    """A tensor's shape with all the axes of x, so that it broadcasts."""
    single = () if name in DATA else shared_axes(case) if name in PARAMETERS else group_axes(case)
    return tuple(1 if axis in single else n for axis, n in enumerate(case.shape))


def group_boxes(case: Case) -> Iterator[Box]:
    """Boxes of x that hold whole groups."""
    least = tuple(n if axis in group_axes(case) else 1 for axis, n in enumerate(case.shape))
    return boxes(case.shape, _BOX, least)


def part_of(box: Box, shape: Ints) -> Box:
    """The part of a tensor of some full shape that goes with a box of x."""
    return tuple(part if n > 1 else slice(None) for part, n in zip(box, shape, strict=True))


def uses_running_statistics(case: Case) -> bool:
    return case.mode == "batch" and bool(case["inference"])


def roles(case: Case) -> dict[str, Role]:
    statistics = STATISTICS[case.mode == "rms" :]
    bias = () if case.mode == "rms" or case["no_bias"] else ("bias",)
    read: tuple[str, ...] = ("x", "scale", *bias)
    if case.is_gradient:
        read, written = ("dy", "x", "scale", *statistics), ("dx", "dscale", *["dbias"] * len(bias))
    elif uses_running_statistics(case):  # the graph takes inverse_std in place of running_var
        read, written = (*read, *RUNNING, "inverse_std"), ("y",)
    else:
        written = ("y",) if case["inference"] else ("y", *statistics)
    updated = dict.fromkeys(RUNNING if case["running"] else (), Role.BOTH)
    return dict.fromkeys(read, Role.IN) | dict.fromkeys(written, Role.OUT) | updated


def tensors(case: Case) -> dict[str, TensorSpec]:
    return {name: _tensor(case, name, role) for name, role in roles(case).items()}


def _tensor(case: Case, name: str, role: Role) -> TensorSpec:
    if name in DATA:
        return TensorSpec(case.shape, case.format, role, case["in" if role == Role.IN else "out"])
    format, shape = case.format.working, full_shape(case, name)
    if case.mode in BY_CHANNEL:
        is_for_each_image = case.mode == "instance" and name in STATISTICS
        shape = shape[:2] if is_for_each_image else shape[1:2]
    elif name in PARAMETERS:
        format, shape = format if case["wide_scale"] else case.format, shape[-case["axes"] :]
    layout = "offset" if case["misaligned"] in (name, "all") else "nchw"
    return TensorSpec(shape, format, role, layout)

"""Running a pointwise expression over data of any size and layout."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._calls import Call
from cudnn_ctypes._graph.backend import Descriptor, GraphCall, Tensor, executable
from cudnn_ctypes._graph.nodes import FIRST_SCALAR, FIRST_STEP, Node, Step, flattened
from cudnn_ctypes._views import simplified
from cudnn_ctypes._work import Work

# A plan is built for one size. One-shot calls pad their remainder to a whole tile, so that
# all small arrays share one plan.
TILE = 2**16
# (row width, configuration) for packed data seen as (1, rows, width), the default first.
# Rows as wide as the kernel's tile make each block's memory contiguous.
SHAPINGS = ((64, 0), (64, 1))
OUTPUT = FIRST_SCALAR - 1


@dataclass(frozen=True, kw_only=True)
class GraphPointwise(Work):
    result: Node
    tiled: bool
    width: int
    nth: int

    @classmethod
    def variants(cls, result: Node, bound: bool, timed: bool, common: Any) -> Iterator[Self]:
        for width, nth in SHAPINGS if timed else SHAPINGS[:1]:
            yield cls(result=result, tiled=not bound, width=width, nth=nth, **common)

    def _needs_padding(self) -> bool:
        return self.tiled and self.views[-1].size % TILE != 0

    def staging(self) -> Sequence[Ints | None]:
        order = self.views[-1].order
        padded = self._needs_padding()
        return [order if padded or not view.is_packed(order) else None for view in self.views]

    def room(self, size: int) -> int:
        return -(-size // TILE) * TILE

    def parts(self) -> Sequence[Work]:
        size, *others = self.views[-1].shape
        if not others and size > TILE and self._needs_padding():
            return self.divided(0, size // TILE * TILE)
        return super().parts()

    def calls(self) -> Iterable[Call]:
        views = simplified(self.views)
        result = self.result * self.alpha
        if self.beta:
            result += Node(view=len(views) - 1) * self.beta
        steps, scalars = flattened(result)
        read = {uid: views[uid - 1] for step in steps for uid in step.operands if uid < OUTPUT}
        size = self.room(views[0].size) if self.tiled else views[0].size
        rows, rest = divmod(size, self.width)
        for start, shape in (0, (1, rows, self.width)), (size - rest, (1, 1, rest)):
            if 0 not in shape:
                used = {
                    uid: view.cut(0, start, size).reshape(shape)
                    for uid, view in (read | {OUTPUT: views[-1]}).items()
                }
                tensors = tuple((uid, Tensor.of(view, self.dtype)) for uid, view in used.items())
                nth = 0 if start else self.nth
                plan = executable(_operations, steps, tensors, dtype=self.dtype, nth=nth)
                yield GraphCall(plan, used, self.dtype, scalars)


def _operations(steps: Sequence[Step], tensors: Iterable[tuple[int, Tensor]]) -> list[Descriptor]:
    real, float32 = dict(tensors), np.dtype(np.float32)

    @functools.cache
    def tensor(uid: int) -> Descriptor:
        if uid in real:
            return real[uid].descriptor(uid)
        if uid < FIRST_STEP:
            return Tensor((1, 1, 1), (1, 1, 1), float32, 4).descriptor(uid, is_by_value=True)
        return Tensor(*real[OUTPUT][:2], float32).descriptor(uid, is_virtual=True)

    operations = []
    for index, step in enumerate(steps):
        settings = Descriptor(
            "POINTWISE",
            mode=getattr(raw, f"CUDNN_POINTWISE_{step.mode}"),
            math_prec=raw.CUDNN_DATA_FLOAT,
            nan_propagation=raw.CUDNN_PROPAGATE_NAN,
            **dict(step.settings),
        )
        is_gradient = step.mode.endswith("_BWD")
        names = ("xdesc", "dydesc") if is_gradient else ("xdesc", "bdesc", "tdesc")
        ports = dict(zip(names, map(tensor, step.operands), strict=False))
        output = tensor(OUTPUT if index == len(steps) - 1 else FIRST_STEP + index)
        ports["dxdesc" if is_gradient else "ydesc"] = output
        operations.append(Descriptor("OPERATION_POINTWISE", pw_descriptor=settings, **ports))
    return operations

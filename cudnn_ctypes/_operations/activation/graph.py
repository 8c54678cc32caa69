"""An activation through the graph API: a pointwise formula over data of any size and layout."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._device.tensors import Tensor, Tensors
from cudnn_ctypes._execution.blended import OUT, BlendedTask
from cudnn_ctypes._execution.tasks import Task, flattened
from cudnn_ctypes._graph.backend import Node, TensorLayout, node
from cudnn_ctypes._graph.calls import CACHED_PLANS, GraphCall
from cudnn_ctypes._legacy.handle import Call
from cudnn_ctypes._operations.activation.expressions import (
    FIRST_SCALAR,
    FIRST_STEP,
    Expression,
    Step,
    steps_of,
)

# A plan is built for one size. One-shot calls pad their remainder to a whole tile, so that
# all small arrays share one plan.
TILE = 2**16
# Packed data is seen as (1, rows, WIDTH). Rows as wide as the kernel's tile make each block's
# memory contiguous.
WIDTH = 64
TIMED_CONFIGS = 2
OUTPUT = FIRST_SCALAR - 1


@dataclass(frozen=True, kw_only=True)
class GraphActivation(BlendedTask):
    formula: Expression
    tiled: bool
    nth: int = 0  # which of the heuristics' configurations

    def _needs_padding(self) -> bool:
        return self.tiled and self.out.size % TILE != 0

    def staging(self) -> Mapping[str, Ints]:
        if self._needs_padding():
            return dict.fromkeys(self.views, self.out.order)
        return self.packed_like_out()

    def room(self, size: int) -> int:
        return -(-size // TILE) * TILE

    def parts(self) -> Sequence[Task]:
        size, *others = self.out.shape
        if not others and size > TILE and self._needs_padding():
            return self.divided(self.along(0), size // TILE * TILE)
        return super().parts()

    def cudnn_calls(self) -> Iterable[Call]:
        for index, call in enumerate(self.graph_calls()):
            yield call.with_choice(0 if index else self.nth)

    def graph_calls(self) -> Iterable[GraphCall]:
        """One for the whole rows and one for the rest, with no engine chosen yet."""
        views, result = flattened(self.views), self.formula * self.blend.alpha
        if self.blend.beta:
            result += Expression(tensor=OUT) * self.blend.beta
        size = self.room(self.out.size) if self.tiled else self.out.size
        rows, rest = divmod(size, WIDTH)
        for start, shape in (0, (1, rows, WIDTH)), (size - rest, (1, 1, rest)):
            if 0 not in shape:
                parts = {n: view.cut(0, start, size).reshape(shape) for n, view in views.items()}
                yield graph_call(result, {n: Tensor(v, self.dtype) for n, v in parts.items()})


def graph_call(result: Expression, tensors: Tensors) -> GraphCall:
    """An expression of tensors that have one shape, of 3 axes or more, into the one named out."""
    uids = {name: uid for uid, name in enumerate(tensors, 1)}
    steps, scalars = steps_of(result, uids)
    read = {uid for step in steps for uid in step.operands}
    used = {uids[name]: tensor for name, tensor in tensors.items() if uids[name] in read}
    used[OUTPUT] = tensors[OUT]
    layouts = tuple((uid, TensorLayout.of(tensor)) for uid, tensor in used.items())
    return GraphCall(_operations(steps, layouts), used, scalars)


@functools.lru_cache(CACHED_PLANS)
def _operations(
    steps: tuple[Step, ...], layouts: tuple[tuple[int, TensorLayout], ...]
) -> tuple[Node, ...]:
    real, float32 = dict(layouts), np.dtype(np.float32)
    ones = (1,) * len(real[OUTPUT].shape)

    @functools.cache
    def tensor(uid: int) -> Node:
        if uid in real:
            return real[uid].node(uid)
        if uid < FIRST_STEP:
            return TensorLayout(ones, ones, float32, 4).node(uid, is_by_value=True)
        return TensorLayout(*real[OUTPUT][:2], float32).node(uid, is_virtual=True)

    operations = []
    for index, step in enumerate(steps):
        settings = node(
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
        operations.append(node("OPERATION_POINTWISE", pw_descriptor=settings, **ports))
    return tuple(operations)

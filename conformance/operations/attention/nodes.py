"""Writing a graph of matmul, pointwise and reduction nodes, one step after another."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from conformance.cases.numerics import Ints
from cudnn_ctypes import raw
from cudnn_ctypes._internal.calls import GraphCall, Tensor, View
from cudnn_ctypes._internal.graphs import ALIGNMENT, WORKSPACE, Int32, Node, node

FLOAT, INT32, BOOLEAN = "FLOAT", "INT32", "BOOLEAN"
TYPES = {"float16": "HALF", "bfloat16": "BFLOAT16", "float32": FLOAT}
TYPES |= {"int32": INT32, "int64": "INT64"}


class Value(NamedTuple):
    """A tensor of the graph."""

    shape: Ints
    strides: Ints
    node: Node


def _type(name: str) -> Any:
    return getattr(raw, f"CUDNN_DATA_{name}")


def transposed(sizes: Ints) -> Ints:
    return (*sizes[:-2], sizes[-1], sizes[-2])


class Builder:
    """Each step returns its result: a new virtual tensor, or the one that it is given as `into`."""

    def __init__(self) -> None:
        self._operations: list[Node] = []
        self._tensors: dict[int, Tensor] = {}
        self._scalars: dict[int, float] = {}
        self._scratch, self._uids = 0, itertools.count()

    def call(self) -> GraphCall:
        operations = tuple(self._operations)
        return GraphCall(operations, self._tensors, self._scalars, scratch=self._scratch)

    def virtual(self, shape: Ints, kind: str = FLOAT, strides: Ints = (), **more: Any) -> Value:
        view = View(shape, strides or View.packed(shape).strides)
        return self._value(next(self._uids), view, kind, is_virtual=True, **more)

    def real(self, tensor: Tensor, **more: Any) -> Value:
        self._tensors[uid := next(self._uids)] = tensor
        return self._value(uid, tensor.view, TYPES[tensor.dtype.name], tensor.alignment, **more)

    def scratch(self, shape: Ints) -> Value:
        """Room for float32 values that one kernel hands to the next."""
        view = View.packed(shape)._replace(offset=self._scratch // 4, buffer=WORKSPACE)
        self._scratch += -(-math.prod(shape) // 64) * 256
        return self.real(Tensor(view, np.dtype(np.float32)))

    def number(self, value: float, kind: str = FLOAT) -> Value:
        self._scalars[uid := next(self._uids)] = Int32(value) if kind == INT32 else float(value)
        return self._value(uid, View.packed((1, 1, 1, 1)), kind, is_by_value=True)

    def _value(
        self, uid: int, view: View, kind: str, alignment: int = ALIGNMENT, **more: Any
    ) -> Value:
        sizes = {"dimensions": view.shape, "strides": view.strides, "byte_alignment": alignment}
        tensor = node("TENSOR", unique_id=uid, data_type=_type(kind), **sizes, **more)
        return Value(view.shape, view.strides, tensor)

    def add(self, kind: str, **ports: Value | Node | None) -> None:
        given = {name: port for name, port in ports.items() if port is not None}
        nodes = {name: getattr(port, "node", port) for name, port in given.items()}
        self._operations.append(node(f"OPERATION_{kind}", **nodes))

    def pointwise(
        self,
        mode: str,
        *operands: Value,
        kind: str = FLOAT,
        into: Value | None = None,
        computed_in: str | None = None,
        **more: int,
    ) -> Value:
        into = into or self.virtual(operands[0].shape, kind)
        mode_code, precision = getattr(raw, f"CUDNN_POINTWISE_{mode}"), _type(computed_in or kind)
        settings = node("POINTWISE", mode=mode_code, math_prec=precision, **more)
        ports = dict(zip(("xdesc", "bdesc", "tdesc"), operands, strict=False))
        self.add("POINTWISE", pw_descriptor=settings, **ports, ydesc=into)
        return into

    def reduced(self, mode: str, source: Value, into: Value | None = None) -> Value:
        """By default, over the last axis."""
        into = into or self.virtual((*source.shape[:-1], 1))
        operator = getattr(raw, f"CUDNN_REDUCE_TENSOR_{mode}")
        settings = node("REDUCTION", comp_type=_type(FLOAT), operator=operator)
        self.add("REDUCTION", desc=settings, xdesc=source, ydesc=into)
        return into

    def product(
        self, left: Value, right: Value, into: Value | None = None, **lengths: Value | None
    ) -> Value:
        """`lengths` may give each entry its own m, n or k."""
        into = into or self.virtual((*left.shape[:-1], right.shape[-1]))
        overrides = {f"gemm_{name}_override_desc": value for name, value in lengths.items()}
        settings = node("MATMUL", comp_type=_type(FLOAT), padding_value=0.0)
        self.add("MATMUL", adesc=left, bdesc=right, cdesc=into, desc=settings, **overrides)
        return into

    def transposed(self, source: Value, kind: str, **more: Any) -> Value:
        into = self.virtual(transposed(source.shape), kind, transposed(source.strides), **more)
        self.add("RESHAPE", xdesc=source, ydesc=into)
        return into

    def bernoulli(self, shape: Ints, share: float, seed: Value, offset: Value) -> Value:
        distribution = raw.CUDNN_RNG_DISTRIBUTION_BERNOULLI
        settings = node("RNG", distribution=distribution, bernoulli_dist_probability=share)
        into = self.virtual(shape)
        self.add("RNG", ydesc=into, desc=settings, seed=seed, offset_desc=offset)
        return into

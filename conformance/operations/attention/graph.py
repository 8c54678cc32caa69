"""The graphs that frameworks submit for attention. cuDNN recognises them by their exact nodes."""

import functools
import math
from typing import Any

import numpy as np

from conformance.cases.case import Case
from conformance.operations.attention import geometry, table
from conformance.operations.attention.nodes import (
    BOOLEAN,
    FLOAT,
    INT32,
    TYPES,
    Builder,
    Value,
    transposed,
)
from cudnn_ctypes._internal.calls import GraphCall, Tensor, Tensors, View

_ROW, _KEY = 2, 3  # the axes of the scores


def graph_call(case: Case, tensors: Tensors) -> GraphCall:
    graph = _Graph(case, tensors)
    if case["single_node"]:
        graph.single_node()
    elif case.is_gradient:
        graph.backward()
    else:
        graph.forward()
    return graph.call()


class _Graph(Builder):
    def __init__(self, case: Case, tensors: Tensors) -> None:
        super().__init__()
        self.case, self._given, self.narrow = case, tensors, TYPES[case.dtype]
        self.tensor, self.row = functools.cache(self._tensor), functools.cache(self._row)
        self.scale = self.number(geometry.scale(case))
        self.lengths, self.key_lengths = (
            self.row(name, case.shape[0]) if geometry.has_lengths(case) else None
            for name in ("lengths", "key_lengths")
        )

    def _tensor(self, name: str, is_transposed: bool = False) -> Value:
        view, dtype = self._given[name]
        shape, strides = geometry.padded_shapes(self.case).get(name, view.shape), view.strides
        if self.case["ragged"] and name in table.ROWS:
            strides = (shape[2] * strides[2], *strides[1:])
        if name == "stats":
            shape, strides = (*shape, 1), (*strides, 1)
        if is_transposed:
            shape, strides = transposed(shape), transposed(strides)
        tensor = Tensor(view._replace(shape=shape, strides=strides), dtype)
        return self.real(tensor, **self._raggedness(name))

    def _raggedness(self, name: str) -> dict[str, Any]:
        if not self.case["ragged"] or name not in table.ROWS:
            return {}
        return {"ragged_offset_desc": self.row(name, self.case.shape[0] + 1).node}

    def _row(self, name: str, count: int, dtype: type = np.int32) -> Value:
        view = self._given["table"].view
        start = (view.offset + table.ROWS.index(name) * view.strides[0]) * 4
        offset = start // np.dtype(dtype).itemsize
        return self.real(Tensor(View((count, 1, 1, 1), (1, 1, 1, 1), offset), np.dtype(dtype)))

    def single_node(self) -> None:
        names = {"q": "q", "k": "k", "v": "v", "out": "o", "y": "o", "stats": "stats"}
        names |= {"dy": "dod", "dq": "dq", "dk": "dk", "dv": "dv"}
        ports = {f"{names[name]}desc": self.tensor(name) for name in names if name in self._given}
        self.add(
            "SDPA_BWD" if self.case.is_gradient else "SDPA_FWD",
            **ports,
            scaledesc=self.scale,
            seq_len_qdesc=self.lengths,
            seq_len_kvdesc=self.key_lengths,
        )

    def forward(self) -> None:
        scores = self._banded(self._scores())
        top = self.reduced("MAX", scores)
        weights = self.pointwise("EXP", self.pointwise("SUB", scores, top))
        total = self.reduced("ADD", weights)
        stats = None if self.case["inference"] else self.tensor("stats")
        self.pointwise("ADD", top, self.pointwise("LOG", total), into=stats)
        p = self.virtual(scores.shape, self.narrow)
        if share := self.case["dropout"]:
            kept = self.pointwise("MUL", self.pointwise("DIV", weights, total), self._mask())
            self.pointwise("MUL", kept, self.number(1 / (1 - share)), into=p)
        else:
            self.pointwise("DIV", weights, total, into=p)
        self.product(p, self.tensor("v"), self.tensor("out"), m=self.lengths, k=self.key_lengths)

    def backward(self) -> None:
        share, dy = self.case["dropout"], self.tensor("dy")
        mask, gain = ([self._mask()], [self.number(1 / (1 - share))]) if share else ([], [])
        dots = self.reduced("ADD", self.pointwise("MUL", dy, self.tensor("y")))
        dots = self.pointwise("MUL", dots, self.number(1 - share), into=self.scratch(dots.shape))
        shifted = self.pointwise("SUB", self._scores(), self.tensor("stats"))
        p = self.pointwise("EXP", self._banded(shifted))
        self._of_keys("dv", self._times(p, *mask, *gain), dy)
        dp = self.product(dy, self.tensor("v", True), m=self.lengths, n=self.key_lengths)
        ds = self._times(self.pointwise("SUB", self._times(dp, *mask), dots), p, *gain)
        if self.case["bias_gradient"]:
            self.reduced("ADD", ds, self.tensor("dbias"))
        ds = self._times(ds, self.scale)
        self._of_keys("dk", ds, self.tensor("q"))
        k, dq = self.transposed(self.tensor("k", True), FLOAT, **self._raggedness("k")), "dq"
        is_direct = self.case["bias_gradient"] or self.case["deterministic"]
        sums = self.tensor(dq) if is_direct else self.scratch(self.case.shape)
        self.product(ds, k, sums, m=self.lengths, k=self.key_lengths)
        if not is_direct:
            self.pointwise("IDENTITY", sums, into=self.tensor(dq))

    def _times(self, value: Value, *factors: Value) -> Value:
        return functools.reduce(functools.partial(self.pointwise, "MUL"), factors, value)

    def _mask(self) -> Value:
        seed, offset = (self.row(name, 1, np.int64) for name in ("seed", "offset"))
        shape = geometry.scores_shape(self.case)
        return self.bernoulli(shape, 1 - self.case["dropout"], seed, offset)

    def _of_keys(self, name: str, weights: Value, rows: Value) -> None:
        """A gradient that sums over the queries, and then over the heads of a group."""
        left, result = self.transposed(weights, self.narrow), self.tensor(name)
        shape = (*left.shape[:3], rows.shape[3])
        each = result if shape == result.shape else self.virtual(shape, self.narrow)
        self.product(left, rows, each, m=self.key_lengths, k=self.lengths)
        if each is not result:
            self.reduced("ADD", each, result)

    def _scores(self) -> Value:
        q, k = self.tensor("q"), self.tensor("k", True)
        scores = self._times(self.product(q, k, m=self.lengths, n=self.key_lengths), self.scale)
        if self.case["bias"]:
            scores = self.pointwise("ADD", scores, self.tensor("bias"))
        if not (self.lengths and self.key_lengths):
            return scores
        places = [self.pointwise("GEN_INDEX", scores, kind=INT32, axis=a) for a in (_ROW, _KEY)]
        pairs = zip(places, (self.lengths, self.key_lengths), strict=True)
        inside = [self.pointwise("CMP_LT", *pair, kind=BOOLEAN) for pair in pairs]
        return self._hidden(scores, "LOGICAL_AND", *inside)

    def _hidden(self, scores: Value, test: str, *operands: Value) -> Value:
        is_seen = self.pointwise(test, *operands, kind=BOOLEAN)
        return self.pointwise("BINARY_SELECT", scores, self.number(-math.inf), is_seen)

    def _places(self, scores: Value, kind: str) -> list[Value]:
        index = functools.partial(self.pointwise, "GEN_INDEX", kind=kind, computed_in=FLOAT)
        return [index(scores, axis=axis) for axis in (_ROW, _KEY)]

    def _banded(self, scores: Value) -> Value:
        case, ahead = self.case, geometry.ahead(self.case)
        queries, keys = case.shape[2], case["keys"]
        integer = functools.partial(self.pointwise, kind=INT32)
        if ahead is not None:
            row, key = self._places(scores, INT32)
            if case["bottom_right"]:
                row = integer("ADD", row, self.key_lengths or self.number(keys, INT32))
                row = integer("SUB", row, self.lengths or self.number(queries, INT32))
            if ahead:
                row = integer("ADD", row, self.number(ahead, INT32))
            scores = self._hidden(scores, "CMP_GE", row, key)
        if not case["window"]:
            return scores
        if case["bottom_right"] and self.lengths and self.key_lengths:
            row, key = self._places(scores, INT32)
            key = integer("ADD", key, self.number(case["window"], INT32), axis=_KEY)
            key = integer("ADD", integer("SUB", key, self.key_lengths), self.lengths)
        else:
            row, key = self._places(scores, FLOAT)
            reach = case["window"] + (queries - keys if case["bottom_right"] else 0)
            key = self.pointwise("ADD", key, self.number(reach), axis=_KEY)
        return self._hidden(scores, "CMP_GT", key, row)

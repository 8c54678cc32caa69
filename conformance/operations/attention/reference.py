"""Attention and its gradients, with their error bounds. docs/attention.md derives the bounds.

The scores exist only for one block of rows at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from conformance.cases.case import Arrays, Case
from conformance.cases.numerics import LIBRARY, Array, Estimate, roundings
from conformance.operations.attention import geometry

BLOCK_SCORES = 2**18
LEAST_ROWS = 128  # with fewer, passing over the keys costs more than the scores do
_ARGUMENT_ROUNDINGS = 6  # the scale, log2(e), their product, the bias, and the subtraction
_FLUSHED = 2.0**-126  # the fast exponential has no subnormals
_LARGEST_EXPONENT = 30.0  # an error or an argument beyond this allows anything finite
_NEGLIGIBLE = 2.0**-10  # as a share of its own allowance


class _Block(NamedTuple):
    """Some queries of one head, with all the keys of their sequence."""

    case: Case
    inputs: Arrays
    queries: tuple[int, int, slice]  # indices into the case's tensors
    keys: tuple[int, int, slice]
    pairs: tuple[int, int, slice, slice]  # into one with the scores' shape
    k: Array
    v: Array
    visible: Array

    def rows(self, name: str) -> Array:
        return self.inputs[name][self.queries].astype(np.float64)

    def in_bias(self) -> tuple[int, int, slice, slice]:
        (entry, head, rows, keys), (entries, heads) = self.pairs, self.case["bias"]
        return entry % entries, head % heads, rows, keys

    def scores(self) -> tuple[Array, Array]:
        """The scores, and the error of each."""
        q, format = self.rows("q") * geometry.scale(self.case), self.case.format
        scores, error = q @ self.k.T, abs(q) @ abs(self.k).T
        error *= roundings(2 * q.shape[1] + _ARGUMENT_ROUNDINGS, format)
        if self.case["bias"]:
            scores += (bias := self.inputs["bias"][self.in_bias()].astype(np.float64))
            error += abs(bias) * roundings(_ARGUMENT_ROUNDINGS, format)
        scores[~self.visible] = -np.inf
        return scores, error

    def weights(self, shift: Array | None = None) -> tuple[Array, Array, Array]:
        """exp(score - shift), the error of each, and the shift: by default a row's maximum."""
        scores, error = self.scores()
        shift = scores.max(1, keepdims=True, initial=-np.inf) if shift is None else shift
        shift, unit = np.where(np.isfinite(shift), shift, 0), self.case.format.working.unit
        scores -= shift
        weights = np.exp(np.minimum(scores, _LARGEST_EXPONENT, out=scores), out=scores)
        error += unit * (LIBRARY + _ARGUMENT_ROUNDINGS * abs(shift))
        np.expm1(np.minimum(error, _LARGEST_EXPONENT, out=error), out=error)
        error *= weights
        error += np.minimum(weights, 2 * _FLUSHED)
        return weights, error, shift

    def dropped(self, values: Array) -> Array:
        if not (share := self.case["dropout"]):
            return values
        result: Array = values * self.inputs["kept"][self.pairs] / (1 - share)
        return result

    def operand_error(self, sizes: Array, terms: int, tiny: float = 1.0) -> Array:
        """What rounding to 16 bits, and then a sum on the tensor cores, can do to each value."""
        format = self.case.format
        underflow = np.minimum(sizes, tiny * max(format.tiny / 2, _FLUSHED))
        result: Array = sizes * (format.unit + roundings(2 * terms + 4, format)) + underflow
        return result


def _blocks(case: Case, inputs: Arrays) -> Iterator[Iterator[_Block]]:
    """For each head of each sequence, its blocks."""
    group = case.shape[1] // geometry.key_heads(case)

    def of_head(sequence: geometry.Sequence, head: int) -> Iterator[_Block]:
        (count, key_count), first = sequence.lengths, sequence.queries.start
        keys = sequence.entry, head // group, sequence.keys
        k, v = (inputs[name][keys].astype(np.float64) for name in "kv")
        step = max(LEAST_ROWS, BLOCK_SCORES // max(1, key_count))
        for start in range(0, count, step):
            rows = slice(start, min(count, start + step))
            queries = sequence.entry, head, slice(first + rows.start, first + rows.stop)
            pairs = sequence.number, head, rows, slice(key_count)
            visible = geometry.visible(case, sequence, rows)
            yield _Block(case, inputs, queries, keys, pairs, k, v, visible)

    return (of_head(one, head) for one in geometry.sequences(case) for head in range(case.shape[1]))


def _zeros(case: Case, *names: str) -> tuple[dict[str, Array], dict[str, Array]]:
    shapes = geometry.shapes(case)
    return {n: np.zeros(shapes[n]) for n in names}, {n: np.zeros(shapes[n]) for n in names}


def forward(case: Case, inputs: Arrays) -> dict[str, Estimate]:
    """A query that sees no key gives 0, and its statistic may be anything."""
    values, errors = _zeros(case, "out", "stats")
    unit = case.format.working.unit
    for block in (block for head in _blocks(case, inputs) for block in head):
        weights, error, top = block.weights()
        count, sizes = len(block.v), abs(block.v)
        total = weights.sum(1, keepdims=True)
        divisor = np.where(total, total, 1)
        error += weights * roundings(count, case.format)  # the total, and the running rescalings
        spread = error.sum(1, keepdims=True) / divisor
        kept = block.dropped(weights)
        out = kept @ block.v / divisor
        moved = (block.dropped(error) + block.operand_error(kept, count)) @ sizes / divisor
        farthest = abs(out) + sizes.max(0, initial=0) / (1 - case["dropout"]) * (1 + count * unit)
        values["out"][block.queries] = out
        errors["out"][block.queries] = np.minimum(
            (moved + abs(out) * spread) * (1 + spread), farthest
        )
        own = LIBRARY * (1 + np.log(divisor)) + 2 * _ARGUMENT_ROUNDINGS * abs(top)
        values["stats"][block.queries] = (top + np.log(total))[:, 0]
        errors["stats"][block.queries] = (np.log1p(spread) + unit * own)[:, 0]
    stats = Estimate(values["stats"], errors["stats"], free=np.isinf(values["stats"]))
    return {"out": _estimate(values["out"], errors["out"]), "stats": stats}


def backward(case: Case, inputs: Arrays) -> dict[str, Estimate]:
    """The gradients that follow from y and the statistics as they are given."""
    values, errors = _zeros(case, *case.outputs)
    format, is_grouped = case.format, geometry.key_heads(case) < case.shape[1]
    for head in _blocks(case, inputs):
        shares: dict[str, Array | float] = {"dk": 0.0, "dv": 0.0}
        for block in head:
            for name, (value, error) in _gradients(block).items():
                at = block.queries if name == "dq" else block.keys
                at_any = block.in_bias() if name == "dbias" else at
                errors[name][at_any] += error
                values[name][at_any] += value
                if name in shares:
                    shares[name] += value
        for name, share in shares.items():  # each head's share is stored before they are added
            if is_grouped and isinstance(share, np.ndarray):
                errors[name][block.keys] += format.unit * abs(share) + format.tiny / 2
    return {name: _estimate(values[name], errors[name]) for name in values}


def _gradients(block: _Block) -> dict[str, tuple[Array, Array]]:
    """One block's share of each gradient, and of its error."""
    case, scale = block.case, geometry.scale(block.case)
    q, dy, y = map(block.rows, ("q", "dy", "y"))
    p, p_error, _ = block.weights(block.rows("stats")[:, None])
    queries = case.shape[2] * case.shape[1] // geometry.key_heads(case)
    kept = block.dropped(p)
    kept_error = block.dropped(p_error) + block.operand_error(kept, queries)
    slope = block.dropped(dy @ block.v.T) - (dy * y).sum(1, keepdims=True)
    slope_error = block.dropped(abs(dy) @ abs(block.v).T) + abs(dy * y).sum(1, keepdims=True)
    slope_error *= roundings(2 * dy.shape[1] + 4, case.format)
    ds = p * slope
    ds_error = p_error * abs(slope) + (p + p_error) * slope_error
    # It may be rounded before it is scaled, or after.
    terms, tiny = max(queries, len(block.k), case.shape[0] * case.shape[1]), max(1, 1 / scale)
    ds_error += block.operand_error(abs(ds) + ds_error, terms, tiny)
    found = {
        "dq": (scale * (ds @ block.k), scale * (ds_error @ abs(block.k))),
        "dk": (scale * (ds.T @ q), scale * (ds_error.T @ abs(q))),
        "dv": (kept.T @ dy, kept_error.T @ abs(dy)),
    }
    return found | ({"dbias": (ds, ds_error)} if case["bias_gradient"] else {})


def _estimate(value: Array, error: Array) -> Estimate:
    """A result that is 0 but for the losing keys counts as 0, which the judge finds telling."""
    is_zero = abs(value) < _NEGLIGIBLE * error
    return Estimate(np.where(is_zero, 0, value), error + is_zero * abs(value) + _FLUSHED)

"""Attention for the target `numpy`. Like a fused kernel, it rounds each factor of a product."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from conformance.targets.storage import load

_BLOCK_SCORES = 2**18


class Settings(NamedTuple):
    """The keywords of both functions."""

    scale: float | None = None  # by default, 1 over the root of the heads' size
    causal: bool = False
    window: int | None = None  # a query sees that many keys back, its own included
    ahead: int | None = None
    bottom_right: bool = False  # the last query's own key is the last key
    bias: Any = None
    lengths: Any = None
    key_lengths: Any = None
    ragged: bool = False
    dropout: float = 0.0
    seed: int = 0

    def sequences(self, q: Any, k: Any) -> Iterator[tuple[int, slice, slice]]:
        """Each one's entry, queries and keys."""
        lengths = self.lengths or [q.shape[2]] * len(q)
        query = key = 0
        for entry, count in enumerate(lengths):
            keys = self.key_lengths[entry] if self.key_lengths else k.shape[2]
            yield 0 if self.ragged else entry, slice(query, query + count), slice(key, key + keys)
            if self.ragged:
                query, key = query + count, key + keys

    def hidden(self, rows: Any, queries: int, keys: int) -> Any:
        distance = np.arange(keys) - rows[:, None] - (keys - queries) * self.bottom_right
        ahead = 0 if self.causal else np.inf if self.ahead is None else self.ahead
        return (distance > ahead) | (distance <= -(self.window or np.inf))


class _Block(NamedTuple):
    queries: Any
    keys: Any
    pairs: Any  # into the bias
    scores: Any
    gain: Any  # from dropout


def _blocks(q: Any, k: Any, settings: Settings, scale: float) -> Iterator[_Block]:
    bias, share = settings.bias, settings.dropout
    chance = np.random.default_rng(settings.seed)
    for number, (entry, queries, keys) in enumerate(settings.sequences(q, k)):
        count, key_count = queries.stop - queries.start, keys.stop - keys.start
        step = max(1, _BLOCK_SCORES // max(1, key_count))
        for head in range(q.shape[1]):
            key_index = entry, head * k.shape[1] // q.shape[1], keys
            for start in range(0, count, step):
                rows = np.arange(start, min(count, start + step))
                index, pairs = (entry, head, queries.start + rows), None
                scores = load(q[index]) @ load(k[key_index]).T * scale
                if bias is not None:
                    pairs = number % len(bias), head % bias.shape[1], rows, slice(key_count)
                    scores += load(bias[pairs])
                scores[settings.hidden(rows, count, key_count)] = -np.inf
                gain = load(chance.random(scores.shape) >= share) / (1 - share) if share else 1
                yield _Block(index, key_index, pairs, scores, gain)


def attention(q: Any, k: Any, v: Any, *, out: Any, **keywords: Any) -> Any:
    (y, stats), settings = out, Settings(**keywords)
    for block in _blocks(q, k, settings, settings.scale or q.shape[3] ** -0.5):
        top = np.nan_to_num(block.scores.max(1, keepdims=True, initial=-np.inf), neginf=0)
        weights = np.exp(block.scores - top)
        total = weights.sum(1, keepdims=True)
        sums = load((weights * block.gain).astype(q.dtype)) @ load(v[block.keys])
        y[block.queries] = sums / np.where(total, total, 1)
        stats[block.queries] = (top + np.log(total))[:, 0]
    return out


def attention_backward(
    dy: Any,
    q: Any,
    k: Any,
    v: Any,
    y: Any,
    stats: Any,
    *,
    deterministic: bool = False,
    out: Any,
    **keywords: Any,
) -> Any:
    """`out` is dq, dk and dv, and perhaps the bias's gradient."""
    settings = Settings(**keywords)
    scale = settings.scale or q.shape[3] ** -0.5
    dq, dk, dv, *dbias = sums = [np.zeros(array.shape, load(q[:0]).dtype) for array in out]
    for block in _blocks(q, k, settings, scale):
        rows = load(dy[block.queries])
        p = np.exp(block.scores - np.nan_to_num(stats[block.queries][:, None], neginf=0))
        dv[block.keys] += load((p * block.gain).astype(q.dtype)).T @ rows
        dots = (rows * load(y[block.queries])).sum(1, keepdims=True)
        ds = load((p * (rows @ load(v[block.keys]).T * block.gain - dots)).astype(q.dtype))
        dq[block.queries] = ds @ load(k[block.keys]) * scale
        dk[block.keys] += ds.T @ load(q[block.queries]) * scale
        for array in dbias:
            array[block.pairs] += ds
    for array, values in zip(out, sums, strict=True):
        array[...] = values
    return out

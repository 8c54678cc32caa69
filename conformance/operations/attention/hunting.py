"""Drawing attention cases at random, and making them simpler."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from conformance.cases.case import Case
from conformance.cases.operation import Operation
from conformance.cases.shapes import lessened, log_uniform
from conformance.operations.attention import data, geometry
from conformance.operations.attention.validity import DTYPES

MOST_SCORES = 2**22  # the reference then takes about as long as the compiler
_SEVERAL_TILES = 2**17  # elements; a smaller case takes as long to compile
_SIZES = (8, 16, 32, 40, 64, 64, 64, 72, 80, 96, 128, 128, 128, 160, 192, 256)


def random_case(operation: Operation, chance: random.Random, direction: str, size: int) -> Case:
    head_size, batch = chance.choice(_SIZES), log_uniform(chance, 4)
    key_heads, group = log_uniform(chance, 3), chance.choice((1, 1, 1, 2, 4))
    rows = batch * key_heads * group
    size = max(size, _SEVERAL_TILES) if chance.random() < 0.9 else size
    longest = max(2, min(size // (rows * head_size), math.isqrt(MOST_SCORES // rows)))
    queries = chance.choice((1, *[_length(chance, longest)] * 7))
    keys = chance.choice((queries, _length(chance, longest), _length(chance, longest)))
    shape = batch, key_heads * group, queries, head_size
    settings = {"keys": keys, "key_heads": key_heads, **_masks(chance, shape, keys)}
    settings["value_size"] = chance.choice((*[head_size] * 4, chance.choice(_SIZES)))
    layouts = ["bshd", "packed"] + ["bhsd", "bhsd"] * (not settings["ragged"])
    settings |= {"in": chance.choice(layouts), "out": chance.choice(layouts)}
    settings["data"] = chance.choice(data.PATTERNS if settings["bias"] else data.PLAIN)
    if direction == geometry.BACKWARD:
        settings["bias_gradient"] = bool(settings["bias"]) and chance.random() < 0.5
        settings["deterministic"] = chance.random() < 0.15
    elif not any(settings[name] for name in ("causal", "window", "ahead", "bias", "dropout")):
        settings["single_node"] = chance.random() < 0.5
    return Case(operation, "plain", direction, chance.choice(DTYPES), shape, settings)


def _length(chance: random.Random, longest: int) -> int:
    """Often one at the edge of a tile."""
    length = chance.choice((log_uniform(chance, longest), chance.randint(1, longest)))
    tile = chance.choice((1, 16, 64, 64, 128))
    return min(longest, max(1, round(length / tile) * tile + chance.choice((-1, 0, 0, 1))))


def _masks(chance: random.Random, shape: tuple[int, ...], keys: int) -> dict[str, Any]:
    def sometimes(share: float, value: Any) -> Any:
        return value if chance.random() < share else None

    def lengths(longest: int) -> tuple[int, ...]:
        return tuple(chance.choice((0, 1, *[_length(chance, longest)] * 8)) for _ in range(batch))

    batch, heads, queries, _ = shape
    found = {"causal": chance.random() < 0.4, "window": sometimes(0.2, _length(chance, keys))}
    found["ahead"] = None if found["causal"] else sometimes(0.1, _length(chance, keys))
    found["bottom_right"] = any(found.values()) and chance.random() < 0.4
    if has_lengths := chance.random() < 0.35:
        found |= {"lengths": lengths(queries), "key_lengths": lengths(keys)}
    found["ragged"] = has_lengths and chance.random() < 0.5
    is_free = not found["bottom_right"] and not found["ragged"]
    found["bias"] = sometimes(
        0.25 * is_free, (chance.choice((1, batch)), chance.choice((1, heads)))
    )
    return found | {"dropout": sometimes(0.1 * is_free, chance.choice((0.1, 0.5))) or 0.0}


def simpler(case: Case) -> Iterator[Case]:
    (batch, heads, queries, size), known = case.shape, case.operation.options
    yield replace(case, dtype="float16")
    for name in known.keys() - {"keys", "engine", "single_node"}:
        yield case.but(None, **{name: known[name].default})
    yield case.but(lengths=None, key_lengths=None, ragged=False)
    bias, key_heads = case["bias"] and (1, 1), geometry.key_heads(case)
    yield case.but((batch, heads // key_heads, queries, size), key_heads=1, bias=bias)
    yield case.but((batch, 1, queries, size), key_heads=1, bias=bias)
    for entry in range(batch):
        own = {name: case[name] and case[name][entry:][:1] for name in ("lengths", "key_lengths")}
        yield case.but((1, heads, queries, size), bias=bias, **own)
    yield from (case.but((batch, heads, queries, fewer)) for fewer in (8, 32, 64, 128))
    for fewer, keys in lessened((queries, case["keys"]), 1):
        yield case.but((batch, heads, fewer, size), keys=keys)
    yield from (case.but(keys=keys) for keys in (64, case["keys"] - 128) if keys > 0)

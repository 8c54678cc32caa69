"""Saying much about many cases in few words, from their ids alone."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from conformance.cases.grammar import split

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_MOST_ALTERNATIVES = 3


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group items by key, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def pattern(ids: list[str]) -> str:
    """Describe what the ids of one operation share, as in pool/max/*/{float16,float32}/*."""
    if len(ids) == 1:
        return ids[0]
    parts = [split(id_) for id_ in ids]
    if not all(part.dtype for part in parts):
        return f"{parts[0].family}/{_either(['/'.join(part.rest) for part in parts])}"
    heads = [[*part.head, part.dtype] for part in parts]
    words = [_either(column) for column in zip(*heads, strict=False)]
    tails = [part.rest for part in parts]
    shared = set(tails[0]).intersection(*tails)
    common = [word for word in tails[0] if word in shared]
    if all(shared.issuperset(tail) for tail in tails):
        return "/".join([*words, *common])
    return "/".join([*words, "*"]) + (f" with {', '.join(common)}" if common else "")


def _either(words: Iterable[str]) -> str:
    distinct = sorted(set(words))
    if len(distinct) == 1:
        return distinct[0]
    return "{" + ",".join(distinct) + "}" if len(distinct) <= _MOST_ALTERNATIVES else "*"

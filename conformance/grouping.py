"""Saying much about many cases in few words, from their ids alone."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_ID = re.compile(r"(sweep/[^/]+|[^/]+/[^/]+/(?:forward|backward))/(\w+)(?:/(.*))?")
_MOST_ALTERNATIVES = 3


class Parts(NamedTuple):
    """An id, split. A named case such as example/sigmoid has the family `example`, no dtype."""

    family: str  # activation/tanh/forward, or sweep/tanh
    dtype: str
    rest: str


def split(id_: str) -> Parts:
    if match := _ID.fullmatch(id_):
        return Parts(*match.groups(""))
    family, _, rest = id_.partition("/")
    return Parts(family, "", rest)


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
        return f"{parts[0].family}/{_either([part.rest for part in parts])}"
    heads = [[*part.family.split("/"), part.dtype] for part in parts]
    words = [_either(column) for column in zip(*heads, strict=False)]
    tails = [part.rest.split("/") for part in parts]
    shared = set(tails[0]).intersection(*tails)
    common = [word for word in tails[0] if word and word in shared]
    if all(shared.issuperset(tail) for tail in tails):
        return "/".join([*words, *common])
    return "/".join([*words, "*"]) + (f" with {', '.join(common)}" if common else "")


def _either(words: Iterable[str]) -> str:
    distinct = sorted(set(words))
    if len(distinct) == 1:
        return distinct[0]
    return "{" + ",".join(distinct) + "}" if len(distinct) <= _MOST_ALTERNATIVES else "*"

"""The parts of any id, even one from a release with other operations."""

from typing import NamedTuple

UNCHECKED = "unchecked"  # in an audit's results, a call that has no case
NAMED_FAMILIES = ("example", "host", "refusal", "setup", UNCHECKED)
SWEEP = "sweep"


class Parts(NamedTuple):
    """A sweep has no direction. A named case has only its family, as `operation`, and `rest`."""

    operation: str
    mode: str = ""
    direction: str = ""
    dtype: str = ""
    rest: tuple[str, ...] = ()

    @property
    def head(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.operation, self.mode, self.direction)))

    @property
    def family(self) -> str:
        """Such as activation/tanh/forward, sweep/tanh or example."""
        return "/".join(self.head)


def split(id_: str) -> Parts:
    first, *words = id_.split("/")
    if first == SWEEP and len(words) >= 2:
        return Parts(first, words[0], "", words[1], tuple(words[2:]))
    if first in NAMED_FAMILIES or len(words) < 3:
        return Parts(first, rest=tuple(words))
    return Parts(first, words[0], words[1], words[2], tuple(words[3:]))

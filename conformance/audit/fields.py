"""The tree of named values that a record's indented lines make."""

import re
from dataclasses import dataclass, field

from conformance.cases.numerics import Ints

_LINE = re.compile(r"i!( +)([\w=]+): (?:type=([^;:]*)|location=\w+)(?::|;(?: \w+=(.*);)?)")
_DEEPEST = 20


class NoCaseError(Exception):
    """Why a call has no case, in words that follow its name."""


@dataclass
class Field:
    name: str = field(default="", compare=False)  # one tensor is known by several
    type: str = ""
    text: str = ""
    children: list["Field"] = field(default_factory=list)

    def get(self, *names: str) -> "Field | None":
        """The child that has one of these names, unless it is a null pointer or left blank."""
        for child in self.children:
            if child.name in names and child.text not in ("NULL_PTR", "(nil)"):
                return child
        return None

    def __getitem__(self, name: str) -> "Field":
        if found := self.get(name):
            return found
        raise NoCaseError(f"its record lacks {name}")

    def word(self, name: str, prefix: str) -> str:
        """An enum's member, as in CUDNN_DATA_HALF (2), without its prefix."""
        return self[name].text.partition(" ")[0].removeprefix(f"CUDNN_{prefix}").lower()

    def number(self, name: str) -> float:
        return float(self[name].text)

    def ints(self, name: str) -> Ints:
        """A list such as [3,3]. Resampling writes each as a fraction."""
        items = self[name].text.strip("[]").split(",")
        return tuple(int(item.removesuffix("/1")) for item in items if item)


def parsed(body: str) -> Field:
    """Lines that are not the log's are passed over. One of its own that is spoilt is an error."""
    path = [(-1, Field())]
    for line in body.split("\n"):
        if (start := line.find("i! ")) < 0:
            continue
        if not (found := _LINE.fullmatch(line[start:].rstrip())) or len(path) > _DEEPEST:
            raise NoCaseError("other text has got into its record")
        depth, child = len(found[1]), Field(found[2], found[3] or "", found[4] or "")
        while path[-1][0] >= depth:
            path.pop()
        path[-1][1].children.append(child)
        path.append((depth, child))
    return path[0][1]

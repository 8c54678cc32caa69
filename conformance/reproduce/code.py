"""The statements that a call becomes."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Code:
    setup: list[str] = field(default_factory=list)  # they run once
    launches: list[str] = field(default_factory=list)  # they run each time
    workspaces: list[str] = field(default_factory=list)  # the names of those that `setup` makes
    types: dict[str, str] = field(default_factory=dict)  # cuDNN's code for each attribute's C type
    # Conditions in C++ under which the engine need not meet the bounds, or repeat its bits.
    has_other_bounds: str = ""
    may_vary: str = ""
    _uses: Counter[str] = field(default_factory=Counter)

    def new_name(self, stem: str) -> str:
        self._uses[stem] += 1
        return stem if self._uses[stem] == 1 else f"{stem}_{self._uses[stem]}"

    def workspace(self, size: str) -> str:
        self.workspaces.append(name := self.new_name("workspace"))
        self.setup.append(f"Workspace {name}({size});")
        return name

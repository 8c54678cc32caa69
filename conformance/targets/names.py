"""The names that a module's functions must have, and hints where one is nearly right."""

import difflib
import re
from typing import Any

from conformance.operations import OPERATIONS

FUNCTIONS = [item.function(way) for item in OPERATIONS.values() for way in item.directions]
_LEAST_LIKENESS = 0.7  # that of pooling and pool is 0.73


def hints(module: Any) -> dict[str, str]:
    """For each missing function that may be there under another name, a question to its author."""
    found = {}
    for name, value in vars(module).items():
        if callable(value) and name not in FUNCTIONS and not name.startswith("_"):
            stem = re.sub("_(forward|fwd)$", "", name.lower())  # or the gradient would be nearest
            for meant in difflib.get_close_matches(stem, FUNCTIONS, 1, _LEAST_LIKENESS):
                if not hasattr(module, meant):
                    found[meant] = f"should {name} be named {meant}?"
    return found

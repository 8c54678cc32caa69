"""Values and statements as C++ text."""

import math
import textwrap
from collections.abc import Iterable
from enum import Enum
from typing import Any

import numpy as np

from conformance.text import printable

WIDTH = 100
C_TYPES = {
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "int8": "int8_t",
    "int32": "int32_t",
}
_GLUE = "\0"  # a space at which no line may break


def literal(value: Any) -> str:
    """An enum's member goes by its name, and a tuple is a braced list."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return braced(map(literal, value))
    if isinstance(value, float) and not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-" * (value < 0) + "INFINITY"
    return repr(float(value)) if isinstance(value, float) else str(int(value))


def shortest(value: float, dtype: np.dtype[Any]) -> str:
    """The fewest digits that give the same element, whether or not they pass through a float."""
    if not math.isfinite(value) or (value == 0 and math.copysign(1, value) < 0):
        return literal(value)
    if value.is_integer() and abs(value) < 2**31:
        return str(int(value))
    for digits in range(1, 17):
        near = float(f"{value:.{digits}g}")
        routes = [near] if dtype.itemsize == 8 else [near, np.float32(near)]
        if all(float(np.array(route).astype(dtype)) == value for route in routes):
            return repr(near)
    return repr(value)


def braced(items: Iterable[str]) -> str:
    """A list that stays on one line."""
    return "{" + f",{_GLUE}".join(item.replace(" ", _GLUE) for item in items) + "}"


def laid_out(lines: Iterable[str], indent: int = 0) -> str:
    """Indent statements, and break the long ones."""
    margin = " " * indent
    wrapper = textwrap.TextWrapper(
        WIDTH, margin, margin + "    ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, lines)).replace(_GLUE, " ")


def comment(text: str) -> str:
    """One paragraph, from any source. A backslash, also as a trigraph, could join the next line."""
    safe = printable(text).replace("\\", "/").replace("??", "? ?")
    lines = textwrap.wrap(safe, WIDTH - 3, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"// {line}" for line in lines) or "//"

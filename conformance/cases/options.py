"""Readers of the values of an id's options."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from conformance.cases.case import Option
from conformance.cases.layouts import read_own_layouts
from conformance.cases.numerics import Ints


def sizes(text: str) -> Ints:
    if not re.fullmatch(r"[0-9]{1,12}(x[0-9]{1,12})*", text):
        raise ValueError(f"{text!r} is not whole numbers joined by x, such as 2x3")
    return tuple(map(int, text.split("x")))


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None
    if not math.isfinite(value) or (value and not 1e-30 <= abs(value) <= 1e30):
        raise ValueError(f"{text} is neither 0 nor of a size from 1e-30 to 1e30")
    return value + 0.0  # -0 and 0 are one id


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(number, text.split(",")))


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    return read


def read_all(known: Mapping[str, Option], parts: Iterable[str]) -> dict[str, Any]:
    """Read the `name=value` parts of an id."""
    settings = {}
    for part in parts:
        name, _, value = map(str.strip, part.partition("="))
        if one_of(known)(name) in settings:
            raise ValueError(f"{name} is given twice")
        try:
            settings[name] = known[name].read(value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return settings


def _flag(text: str) -> bool:
    if text:
        raise ValueError("it takes no value")
    return True


FLAG = Option(_flag, False)
STRIDES = Option(read_own_layouts)  # for tensors that lie as no named layout does
NAN = Option(one_of(("propagate", "ignore")), "propagate")

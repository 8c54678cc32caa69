"""The options that every operation's ids share, and the readers of option values."""

import math
import re
from collections.abc import Callable, Collection

from conformance.arena import LAYOUTS
from conformance.case import Option
from conformance.data import NAMES
from conformance.numerics import Ints


def sizes(text: str) -> Ints:
    if not re.fullmatch(r"[0-9]{1,12}(x[0-9]{1,12})*", text):
        raise ValueError(f"{text!r} is not whole numbers joined by x, such as 2x3")
    return tuple(map(int, text.split("x")))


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


def _flag(text: str) -> bool:
    if text:
        raise ValueError("it takes no value")
    return True


FLAG = Option(_flag, False)
NAN = Option(one_of(("propagate", "ignore")), "propagate")
COMMON = {
    "in": Option(one_of(LAYOUTS), "nchw"),
    "out": Option(one_of([name for name in LAYOUTS if name != "broadcast"]), "nchw"),
    "inplace": FLAG,
    "alpha": Option(number, 1.0),
    "beta": Option(number, 0.0),
    "data": Option(one_of(NAMES), "typical"),
    "dy": Option(one_of(("typical", "subnormal", "small", "huge"))),  # by default, as the data
    "chained": FLAG,  # the gradient gets the target's own y
}

# What each operation's cases vary. The pairs of layouts are (in, out).
SAME_LAYOUTS = [
    (name, name) for name in ("nhwc", "sliced", "stepped", "transposed", "offset", "spaced")
]
MIXED_LAYOUTS = [("nchw", "nhwc"), ("nhwc", "nchw"), ("sliced", "nchw"), ("nchw", "stepped")]
VIEW_LAYOUTS = [("reversed", "nchw"), ("broadcast", "nchw"), ("nchw", "reversed")]
BLENDS = [(0.3, 0.0), (1.0, 1.0), (-1.7, 0.6), (0.0, 2.0)]
# Around the widths of vectors, warps and blocks.
EDGE_SIZES = (1, 2, 3, 7, 8, 9, 31, 32, 33, 127, 129, 255, 256, 257, 511, 513, 1023, 1024, 1025)

"""The attention cases. Each graph takes a second to compile, so many inputs go through it."""

import itertools
from collections.abc import Iterable, Iterator

from conformance.cases.case import Case
from conformance.cases.operation import Operation
from conformance.operations.attention import data
from conformance.operations.attention.geometry import BACKWARD, DIRECTIONS, FORWARD
from conformance.operations.attention.validity import DTYPES

_RAGGED = "ragged/in=bshd/out=bshd"
_BRIEF = ("typical", "winner", "edges", "very_negative")
# These get every pattern. Their lengths lie around the tiles' sizes.
TILES = [
    *("1x2x128x64/keys=128", "1x2x192x64/keys=192", "1x2x63x128/keys=129", "2x1x257x32/keys=65"),
    *("1x2x127x64/keys=255/causal", "1x2x321x128/causal/in=bshd/out=bshd"),
    *("1x1x33x256/keys=97/causal/bottom_right", "2x2x1x64/keys=513"),
    *("2x2x130x64/keys=320/bias=1x1", "2x2x96x128/keys=271/bias=2x2"),
]
# These get a few.
FEATURES = [
    *("1x2x17x8/keys=15", "1x2x70x40/keys=1", "1x1x160x96/keys=64/causal", "1x1x16x64/keys=4099"),
    *("2x3x197x64/in=packed/out=bshd", "1x2x140x64/keys=250/window=65/causal"),
    *("1x1x1100x64/window=129", "1x2x150x64/window=33/ahead=20"),
    "1x2x100x128/keys=300/window=128/causal/bottom_right",
    *("2x6x77x64/keys=130/key_heads=2", "2x8x1x128/keys=200/key_heads=2/causal"),
    *("2x8x1x64/keys=129/key_heads=1/causal/bottom_right", "1x2x129x192/value_size=128/causal"),
    *("1x2x65x32/keys=140/value_size=64", "2x2x96x64/keys=160/causal/dropout=0.25"),
    "2x2x70x128/keys=130/bias=2x1/dropout=0.1/in=bshd/out=bshd",
]
# These get many sets of lengths.
VARYING = [
    *("4x2x260x64", "4x2x260x128/key_heads=1/causal/bottom_right", f"4x2x260x64/causal/{_RAGGED}"),
    f"4x2x260x256/value_size=128/{_RAGGED}",
    "4x2x260x64/window=70/causal/bottom_right/ragged/in=packed/out=bshd",
]
LENGTHS = [
    ((1, 64, 129, 260), (1, 64, 129, 260)),
    ((63, 65, 127, 128), (257, 192, 128, 255)),
    ((31, 1, 256, 191), (33, 193, 256, 259)),
    ((0, 5, 96, 17), (9, 0, 160, 16)),
]
OF_ONE_DIRECTION = {
    FORWARD: [
        *(
            "2x3x197x64/in=packed/out=bshd/single_node",
            "2x4x1x128/keys=300/key_heads=2/single_node",
        ),
        *("1x2x129x256/keys=65/value_size=128/single_node", "1x2x200x64/causal/inference"),
        "2x8x1x64/keys=1000/key_heads=2/inference",
    ],
    BACKWARD: [
        *(
            "2x2x128x64/keys=192/bias=1x2/bias_gradient",
            "1x2x100x128/keys=70/bias=1x2/bias_gradient",
        ),
        *("1x2x200x64/causal/deterministic", "1x2x96x64/y=bshd", "1x2x64x64/single_node"),
    ],
}


def default(operation: Operation) -> Iterator[Case]:
    for direction in DIRECTIONS:
        for text, dtype in itertools.product(TILES, DTYPES):
            case = _read(operation, direction, dtype, text)
            yield from (case.but(data=name) for name in _patterns(case, data.PLAIN))
            yield case.but(scale=1.0)
        for case in _in_turn(operation, direction, FEATURES + OF_ONE_DIRECTION[direction]):
            yield from (case.but(data=name) for name in _patterns(case, _BRIEF))
        single = ["4x2x260x64/single_node"] * (direction == FORWARD)
        for case in _in_turn(operation, direction, VARYING + single):
            for (queries, keys), name in itertools.product(LENGTHS, _BRIEF):
                yield case.but(lengths=queries, key_lengths=keys, data=name)


def large(operation: Operation) -> Iterator[Case]:
    for direction, text in itertools.product(DIRECTIONS, ("", "/causal")):
        case = _read(operation, direction, "bfloat16", f"1x1x16384x64{text}")
        yield from (case.but(data=name) for name in ("typical", "winner"))


def _in_turn(operation: Operation, direction: str, texts: Iterable[str]) -> Iterator[Case]:
    """Each in one dtype, and in the other for the other direction."""
    for turn, text in enumerate(texts, DIRECTIONS.index(direction)):
        yield _read(operation, direction, DTYPES[turn % 2], text)


def _patterns(case: Case, plain: tuple[str, ...]) -> tuple[str, ...]:
    return plain + data.MASKING * bool(case["bias"])


def _read(operation: Operation, direction: str, dtype: str, text: str) -> Case:
    return operation.case("plain", direction, dtype, *text.split("/"))

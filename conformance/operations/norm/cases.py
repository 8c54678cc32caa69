"""The normalization cases.

Every engine of the graph API compiles at run time, so each of its problems gets every pattern.
"""

from collections.abc import Iterable, Iterator
from itertools import product

from conformance.cases.blended import DIRECTIONS
from conformance.cases.case import Case
from conformance.cases.engines import PRECOMPILED
from conformance.cases.numerics import FLOATS
from conformance.cases.operation import Operation
from conformance.operations.norm import data, geometry, problems

_FEW = ("typical", "mixed")
_FOR_LARGE, _LARGE = ("typical", "spike"), 2**15  # elements
_FAR = (
    "large_mean",
    "large",
    "spike",
)  # a lone value's last bit then outweighs the root of epsilon


def default(operation: Operation) -> Iterator[Case]:
    for case in _each(operation, problems.COMPILED, DIRECTIONS):
        yield from _with_data(case, data.PATTERNS)
    for case in _legacy(operation):
        yield from _with_data(case.but(engine=PRECOMPILED), data.PATTERNS)
    for case in _each(operation, problems.AWKWARD, DIRECTIONS):
        yield from _with_data(case, _FEW)


def large(operation: Operation) -> Iterator[Case]:
    return _each(operation, problems.HUGE, DIRECTIONS)


def _each(operation: Operation, texts: Iterable[str], directions: Iterable[str]) -> Iterator[Case]:
    """Each problem in the directions that have its options. A gradient drops `running`."""
    for text, direction in product(texts, directions):
        mode, *parts = text.split("/")
        case = operation.case(mode, direction, *parts)
        if case.is_gradient and (case["inference"] or case["no_bias"]):
            continue
        case = case.but(running=False) if case.is_gradient else case
        if case["misaligned"] in (None, "all", *case.tensors):
            yield operation.normalized(case)


def _legacy(operation: Operation) -> Iterator[Case]:
    """Batch norm's legacy calls, which cost nothing to plan. The dtypes take turns."""
    for turn, (shape, layout) in enumerate(product(problems.BATCHES, ("nchw", "nhwc"))):
        if layout == "nhwc" and shape.count("x") == 1:
            continue
        for dtype in FLOATS[(turn + turn // 4) % 4], FLOATS[(turn + turn // 4 + 2) % 4]:
            text = f"batch/{dtype}/{shape}/in={layout}/out={layout}"
            for case in _each(operation, [text], DIRECTIONS):
                is_updated = not case.is_gradient and geometry.group_size(case) > 1
                yield case.but(running=is_updated and turn % 3 != 2)
            if turn % 3 == 0:
                yield from _each(operation, [f"{text}/inference"], DIRECTIONS)


def _with_data(case: Case, patterns: Iterable[str]) -> Iterator[Case]:
    if case.cost >= _LARGE:
        yield from (case.but(data=pattern) for pattern in _FOR_LARGE)
        return
    is_single = geometry.group_size(case) == 1
    yield from (case.but(data=name) for name in patterns if not (is_single and name in _FAR))
    if patterns is not _FEW:
        yield case.but(epsilon=0.25, momentum=0.75 if case["running"] else case["momentum"])

"""The convolution cases."""

from collections.abc import Iterable, Iterator
from itertools import product

from conformance.cases.blended import BLENDS, MIXED_LAYOUTS, VIEW_LAYOUTS
from conformance.cases.case import Case
from conformance.cases.engines import PRECOMPILED
from conformance.cases.layouts import MISALIGNED, PACKED
from conformance.cases.operation import Operation
from conformance.operations.convolution import causes, problems
from conformance.operations.convolution.geometry import DIRECTIONS, FORWARD

NARROW = ("float16", "bfloat16", "float32")
NOT_FOR_FILTERS = ("sliced", "stepped", "spaced", "transposed")
EXACT_BLENDS = [(2.0, 0.0), (1.0, 1.0), (-1.0, 2.0), (0.0, -1.0)]


def default(operation: Operation) -> Iterator[Case]:
    yield from map(operation.normalized, _sampled(operation))
    yield from _whole(operation, problems.ONCE_WRONG)
    for direction in DIRECTIONS:
        for case in _on_precompiled_engines(operation, direction):
            if not causes.may_fault(case := operation.normalized(case.but(engine=PRECOMPILED))):
                yield case


def large(operation: Operation) -> Iterator[Case]:
    yield from _whole(operation, problems.ONCE_WRONG_AND_SLOW)
    for direction, layout in product(DIRECTIONS, PACKED):
        for case in _each(operation, direction, problems.HUGE, ["bfloat16"], [layout]):
            yield operation.normalized(case.but(engine=PRECOMPILED))


def _each(
    operation: Operation,
    direction: str,
    texts: Iterable[str],
    dtypes: Iterable[str] = NARROW,
    layouts: Iterable[str] = PACKED,
) -> Iterator[Case]:
    for dtype, layout, text in product(dtypes, layouts, texts):
        case = operation.case("plain", direction, dtype, *text.split("/"))
        yield case.but(in_=layout, out=layout)


def _whole(operation: Operation, texts: Iterable[str]) -> Iterator[Case]:
    return (operation.normalized(operation.case("plain", *text.split("/"))) for text in texts)


def _sampled(operation: Operation) -> Iterator[Case]:
    """The cases that also run on the engines that compile at run time."""
    kinds = list(product(NARROW, PACKED))
    for turn, (text, direction) in enumerate(product(problems.SAMPLED, DIRECTIONS)):
        dtype, layout = kinds[(turn + turn // len(kinds)) % len(kinds)]
        yield from _each(operation, direction, [text], [dtype], [layout])
    for case in _each(operation, FORWARD, problems.SAMPLED[:1], ["float16"], ["nhwc"]):
        yield from (case.but(bias=True, activation="relu"), case.but(activation="relu"))


def _on_precompiled_engines(operation: Operation, direction: str) -> Iterator[Case]:
    def each(texts: Iterable[str], *kinds: Iterable[str]) -> Iterator[Case]:
        return _each(operation, direction, texts, *kinds)

    for case in each(problems.VARIED):
        yield case.but(tf32=case.dtype == "float32" and case["in"] == "nhwc")
    yield from each(problems.VARIED[::2], ["float64"], ["nchw"])
    yield from each(problems.VARIED[1::6], ["float64"], ["nhwc"])
    networks = [*problems.resnet_50(1), *problems.NETWORKS]
    yield from each(networks, ["float16"], ["nhwc"])
    yield from (case.but(tf32=True) for case in each(networks[::2], ["float32"], ["nchw"]))
    yield from each(networks[1::2], ["bfloat16"], ["nchw"])
    for case in each(problems.ORDINARY, ["float16", "float32"], ["nchw"]):
        pairs = [*MIXED_LAYOUTS, *VIEW_LAYOUTS, *((name, name) for name in MISALIGNED)]
        yield from (case.but(in_=source, out=result) for source, result in pairs)
        yield from (case.but(in_=name, out=name, w="nchw") for name in (*NOT_FOR_FILTERS, "nhwc"))
    for case in each(problems.ORDINARY, ["bfloat16", "float32"]):
        yield from (case.but(alpha=alpha, beta=beta) for alpha, beta in EXACT_BLENDS)
    for case in each(problems.ORDINARY[:1], ["float16", "float64"], ["nhwc"]):
        yield from (case.but(alpha=alpha, beta=beta) for alpha, beta in BLENDS[::2])
    yield from _precision(each(problems.SHORT_SUMS, [*NARROW, "float64"]), "typical")
    yield from _precision(each(problems.LONG_SUMS, NARROW[:2]), "positive")
    yield from _precision(each(problems.LONG_SUMS, ["bfloat16"]), "signs")
    if direction == FORWARD:
        yield from each(problems.VARIED[::2], ["int8"], ["nhwc"])
        yield from each(problems.ORDINARY, ["int8"], ["nchw"])
        yield from _precision(each([problems.SATURATING], ["int8"], ["nhwc"]), "signs")
        yield from _fused(list(each(problems.VARIED[::5], [*NARROW, "float64"])))


def _precision(cases: Iterable[Case], data: str) -> Iterator[Case]:
    for case in cases:
        yield case.but(data=data)
        if case.dtype == "float32":
            yield case.but(data=data, tf32=True)


def _fused(cases: list[Case]) -> Iterator[Case]:
    for case in cases:
        yield from (case.but(bias=True), case.but(bias=True, activation="relu"))
    for case in cases[::17]:
        yield case.but(bias=True, activation="relu", data="typical")
        yield case.but(bias=True, activation="relu", alpha=-1.0, beta=2.0)
        yield case.but(bias=True, alpha=2.0)
        yield case.but(activation="relu")
    for turn, case in enumerate(cases[::5]):  # the graph that PyTorch and XLA fuse
        yield case.but(bias=True, activation="relu", residual=(1.0, 0.0, -2.0)[turn % 3])

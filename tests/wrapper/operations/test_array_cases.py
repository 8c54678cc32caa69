"""The suite's cases through the wrapper, with the stand-in for the kernels."""

import pytest
from stand_in import forget_devices

from conformance import targets
from conformance.cases import catalog, ids
from conformance.cases.blended import SAME_LAYOUTS
from conformance.operations.activation.cases import COEFFICIENTS, LEGACY_MODES
from cudnn_ctypes._execution import tasks
from cudnn_ctypes._operations.pooling import hazards

GRAPH_MODES = set(COEFFICIENTS) - set(LEGACY_MODES)


def legacy_cases(pattern, step, most=5000):
    chosen = [
        case_id
        for case_id, size in catalog.select([pattern]).items()
        if size <= most
        and case_id.split("/")[1] not in GRAPH_MODES
        and not ("elu/backward" in case_id and "coef=-" in case_id)
    ]
    return chosen[::step]


def check(case_ids, target_name):
    target = targets.load(target_name)
    results = [catalog.run(case_id, target) for case_id in case_ids]
    untested = [
        f"{result.status} {result.id}\n{result.message}"
        for result in results
        if result.status != "pass" and not _is_rightly_declined(result, target_name)
    ]
    assert untested[:5] == []
    assert any(result.status == "pass" for result in results)


def _is_rightly_declined(result, target_name):
    """Whether the case is one that cuDNN or the array functions are known not to take."""
    case = ids.parse(result.id)
    layouts = {tensor.layout for tensor in case.tensors.values()}
    lacking = {
        "cuDNN takes only positive strides": target_name == "cudnn"
        and layouts & {"reversed", "broadcast"},
        "the graph API has one kind of max pooling": case.mode == "max_plain",
        "the graph API's pooling gradient fails on a 1x1 plane": set(case.shape[2:]) == {1},
        "these views have no single axis for an instance": layouts != {"nchw"},
        "the array functions have no integer softmax": case.format.is_integer,
    }
    return result.status == "unsupported" and lacking.get(result.message)


@pytest.mark.parametrize("target", ["cudnn-arrays", "cudnn-bind"])
@pytest.mark.parametrize("operation", ["activation", "pool", "softmax"])
def test_array_functions(stand_in, operation, target):
    check(legacy_cases(f"{operation}/*", 7 if target == "cudnn-arrays" else 41), target)


@pytest.mark.parametrize("mode", sorted(GRAPH_MODES))
def test_formulas_of_the_graph_modes(stand_in, mode):
    patterns = [f"activation/{mode}/*/float32/*data=*", f"activation/{mode}/*/bfloat16/*"]
    check([*catalog.select(patterns[:1]), *list(catalog.select(patterns[1:]))[::3]], "cudnn-arrays")


@pytest.mark.parametrize("mode", ["sigmoid", "elu", "swish"])
def test_bind_meets_the_bounds_that_the_legacy_call_misses(stand_in, mode):
    check(legacy_cases(f"activation/{mode}/*/float32/2x4x16x33/*data=*", 1), "cudnn-bind")


def test_pooling_through_the_graph_api(stand_in):
    check(legacy_cases("pool/*/float*", 13), "cudnn-graph")


@pytest.mark.parametrize("operation", ["activation", "pool", "softmax"])
def test_raw_target(stand_in, operation):
    alike = [f"in={source}/out={result}" for source, result in SAME_LAYOUTS]
    case_ids = [
        case_id
        for case_id in legacy_cases(f"{operation}/*", 11)
        if not ("in=" in case_id or "out=" in case_id) or any(text in case_id for text in alike)
    ]
    check(case_ids, "cudnn")


@pytest.fixture
def small_limits(any_gpu, monkeypatch):
    """Limits so low that ordinary cases are divided, along every kind of axis."""
    monkeypatch.setattr(tasks, "MAX_SPAN", 90)
    monkeypatch.setattr(tasks, "MAX_STAGED", 70)
    monkeypatch.setattr(hazards, "MAX_GRID", 3)
    forget_devices()
    yield
    forget_devices()


@pytest.mark.parametrize("operation", ["activation", "pool", "softmax"])
def test_divided_work_adds_up(small_limits, operation):
    case_ids = legacy_cases(f"{operation}/*/float32/*", 17, most=1700)
    check(case_ids, "cudnn-arrays")


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("mode", ["max", "average_include_padding", "average_exclude_padding"])
def test_planes_are_divided_with_margins(any_gpu, monkeypatch, mode, direction):
    divided = []

    def overflows(window, *shapes):
        divided.append(shapes[0][-1] > 9 * window[-1] or shapes[0][-2] > 9 * window[-2])
        return divided[-1]

    monkeypatch.setattr(hazards, "overflows", overflows)
    geometries = [
        "1x2x200/window=5/stride=1/padding=4",
        "1x2x333/window=4/stride=3/padding=2/ceil",
        "1x2x334/window=2/stride=5/padding=1/ceil",
        "2x1x1500/window=33/stride=2/padding=16",
        "1x2x70x90/window=3x4/stride=2x1/padding=1x3",
        "1x1x3x61x60/window=2x3x2/stride=1x2x3/padding=1x2x0/ceil",
    ]
    endings = ["", "/data=ties", "/in=nhwc/out=sliced/alpha=0.3/beta=2"]
    prefix = f"pool/{mode}/{direction}/float32"
    check([f"{prefix}/{g}{ending}" for g in geometries for ending in endings], "cudnn-arrays")
    assert sum(divided) >= len(geometries) * len(endings)

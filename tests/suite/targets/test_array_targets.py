"""A module with ARRAYS gets that library's arrays within the arena, and answers for all of it."""

import importlib
import re
from unittest import SkipTest

import by_pointer
import numpy as np
import pytest
from command_line import cli, cli_on_gpu, finish, relu, results, start
from numpy.lib.stride_tricks import as_strided

from conformance import targets, testing
from conformance.cases import catalog, ids
from conformance.judging.arena import Arena
from conformance.running import session, sweep
from conformance.targets import numpy as numpy_target

ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("torch", "cupy")]


@pytest.fixture(params=["torch-on-the-cpu", *ON_GPU])
def library(request, monkeypatch):
    name = request.param.partition("-")[0]
    pytest.importorskip(name)
    if name != request.param:
        from conformance.targets import torch_arrays

        monkeypatch.setattr(torch_arrays, "on_gpu", torch_arrays.on_cpu)
    elif name == "torch":
        request.getfixturevalue("torch")
    return name


def result_of(case, library, **functions):
    return catalog.run(case, targets.of_module(by_pointer.module(library, **functions)))


EACH_OPERATION = [
    *(f"activation/relu/forward/{dtype}/2x3x5/in=sliced" for dtype in ("int8", "bfloat16")),
    "activation/tanh/backward/float64/2x3x5/in=broadcast/out=stepped/alpha=-1.7/beta=0.6",
    "activation/tanh/forward/float16/2x3x5/inplace",
    "pool/max/forward/float16/2x3x7x9/window=3x2/in=nhwc/out=offset",
    "pool/max/backward/float32/2x3x7x9/window=3x2/chained",
    "softmax/accurate/forward/float32/2x3x4x5/axis=instance/in=nhwc/out=nhwc",
    "softmax/log/backward/bfloat16/2x3x5/in=transposed",
    "convolution/plain/forward/float32/2x4x6x7/filters=8/window=2/bias/activation=relu",
    "convolution/plain/backward_data/float16/2x4x6x7/filters=8/window=2/in=nhwc",
    "convolution/plain/backward_filter/float32/2x4x6x7/filters=8/window=2/beta=1",
    "norm/batch/forward/float16/3x8x5x6/running/misaligned=all",
    "norm/layer/backward/bfloat16/3x4x16",
    "attention/plain/forward/bfloat16/2x2x16x16/keys=24/bias=1x2/in=packed/out=bshd",
    "attention/plain/backward/float16/1x2x16x16/keys=24/bias=1x2/bias_gradient",
]


def test_every_function_gets_its_arrays(library):
    cases = [ids.parse(case) for case in EACH_OPERATION]
    assert {c.operation.function(c.direction) for c in cases} == set(numpy_target.FUNCTIONS)
    found = [result_of(case, library) for case in EACH_OPERATION]
    assert [(result.id, result.message) for result in found if result.status != "pass"] == []


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "sliced", "offset", "broadcast"])
def test_arrays_have_the_cases_dtype_strides_and_alignment(library, layout):
    case, seen = f"activation/relu/forward/bfloat16/2x3x4x5/in={layout}", []
    result_of(case, library, activation=lambda x, mode, *, out: seen.append(x))
    arena = Arena(ids.parse(case))
    address, strides = by_pointer.address_and_strides(x := seen[0])
    assert type(x).__module__ == library
    assert str(x.dtype).endswith("bfloat16")
    assert tuple(2 * stride for stride in strides) == arena.arrays["x"].strides
    alignment = 64 if getattr(x, "is_cpu", False) else 256
    assert address % alignment == 2 * arena.offset(arena.arrays["x"]) % alignment


@pytest.mark.parametrize("option", ["", "/inplace"])
def test_out_is_the_input_itself_only_in_place(library, option):
    seen = set()
    result_of(relu(5) + option, library, activation=lambda x, mode, *, out: seen.add(out is x))
    assert seen == {bool(option)}


def test_negative_strides_are_given_where_the_library_has_them(library):
    result = result_of("activation/relu/forward/float32/2x3x5/in=reversed/out=reversed", library)
    declined = "unsupported", "PyTorch has no negative strides"
    assert (result.status, result.message) == (declined if library == "torch" else ("pass", ""))


def ignores_strides(x, mode, *, out, **_):
    np.maximum(as_strided(x, strides=out.strides), 0, out=out)


def writes_too_far(x, mode, *, out, **_):
    np.maximum(x, 0, out=out)
    as_strided(out, (out.size + 1,), (out.itemsize,))[-1] = 0


def changes_its_input(x, mode, *, out, **_):
    out[...] = np.maximum(x, 0, out=x)


def writes_nothing(x, mode, *, out, **_):
    pass


SIDE_EFFECTS = [(writes_too_far, "stray-write"), (changes_its_input, "changed-input")]


@pytest.mark.parametrize(
    ("fault", "kind"), [*SIDE_EFFECTS, (ignores_strides, "wrong"), (writes_nothing, "unwritten")]
)
def test_a_fault_fails_as_what_it_is(library, fault, kind):
    result = result_of(relu("4x9/in=spaced"), library, activation=by_pointer.kernel(fault))
    assert (result.status, result.kinds) == ("fail", (kind,))


@pytest.mark.parametrize(("fault", "kind"), SIDE_EFFECTS)
def test_a_sweep_sees_side_effects_too(library, monkeypatch, fault, kind):
    target = targets.of_module(by_pointer.module(library, activation=by_pointer.kernel(fault)))
    monkeypatch.setattr(sweep, "worker_target", lambda name: target)
    of_minus_one = sweep.sweep_case("relu", "float16", None).id, 0xBC00 >> 10
    assert [found.kind for found in sweep.check_binade("", of_minus_one).findings] == [kind]


def test_a_kernel_that_runs_out_of_memory_fails(library):
    def activation(x, mode, *, out):
        x.new_empty(2**48) if library == "torch" else type(x)((2**48,), x.dtype)

    result = result_of(relu(5), library, activation=activation)
    assert (result.status, result.kinds) == ("fail", ("exception",))
    assert "allocat" in result.message


def test_an_arena_that_does_not_fit_is_not_the_kernels_fault(library, monkeypatch):
    target = targets.of_module(by_pointer.module(library))
    allocate = target._library.allocate
    monkeypatch.setattr(target._library, "allocate", lambda size: allocate(2**50))
    with pytest.raises(MemoryError, match="the case's tensors do not fit"):
        catalog.run(relu(5), target)


def test_opening_finds_the_version_and_the_room_for_workers(library, monkeypatch, request):
    target = targets.of_module(by_pointer.module(library))
    monkeypatch.setattr(session, "worker_target", lambda name: target)
    opened = session._try_to_open(session.Setup("mine"))
    assert opened.facts[library] == importlib.import_module(library).__version__
    assert bool(opened.gpu_bytes) == bool(request.node.get_closest_marker("gpu"))


def test_check_takes_such_a_module(library):
    module = by_pointer.module(library, activation=by_pointer.kernel(writes_too_far))
    with pytest.raises(AssertionError, match="stray-write"):
        testing.check(relu(5), module)
    with pytest.raises(SkipTest, match="no function softmax"):
        testing.check("softmax/log/forward/float32/2x3", module)


@pytest.mark.gpu
def test_a_late_torch_stream_is_waited_for(torch):
    def activation(x, mode, *, out):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            torch.clamp(x, min=0, out=out)

    assert result_of(relu(999), "torch", activation=activation).status == "pass"


@pytest.mark.gpu
def test_a_late_cupy_stream_is_waited_for(cupy):
    source = """extern "C" __global__ void late(const float* x, float* y) {
        for (long long start = clock64(); clock64() - start < 100000000;) {}
        y[threadIdx.x] = fmaxf(x[threadIdx.x], 0);
    }"""
    kernel, stream = cupy.RawKernel(source, "late"), cupy.cuda.Stream(non_blocking=True)

    def activation(x, mode, *, out):
        with stream:
            kernel((1,), (x.size,), (x, out))

    assert result_of(relu(99), "cupy", activation=activation).status == "pass"


WILD_WRITE = """
import {library}
ARRAYS = "{library}"

def activation(x, mode, *, out):
    if len(x) != 5:
        out[...] = x.clip(0, None)
    elif ARRAYS == "torch":
        out[torch.full((1,), 10**9, device=out.device)] = x[:1]
    else:
        cupy.lib.stride_tricks.as_strided(out, (2,), (2**46,))[...] = x[:2]
"""


@pytest.mark.parametrize("name", ON_GPU)
def test_a_sticky_error_costs_one_case(request, tmp_path, name):
    module = request.getfixturevalue(name)
    (tmp_path / "wild.py").write_text(WILD_WRITE.format(library=name))
    words = "--target", "wild", "--device", 0, "--jobs", 1, "--json", "r.json"
    cli_on_gpu(tmp_path, 1, "run", relu(5), relu(6), *words)
    run = results(tmp_path / "r.json")
    facts, (wild, sound) = run["environment"], run["cases"]
    assert (wild["status"], sound["status"]) == ("crash", "pass")
    assert "sticky CUDA error" in wild["message"]
    assert (facts[name], facts["device"]) == (module.__version__, 0)
    assert facts["gpu"] and "cudnn" not in facts


FUNCTION = "def activation(x, mode, *, out): out[...] = x.clip(0, None)\n"


@pytest.mark.parametrize("name", ["torch", "cupy"])
@pytest.mark.parametrize("first_line", ["", "import {}", "raise OSError('no kernel compiles')"])
def test_with_no_gpu_or_no_library_nothing_is_tested(tmp_path, name, first_line):
    (tmp_path / "mine.py").write_text(f"{first_line.format(name)}\nARRAYS = {name!r}\n{FUNCTION}")
    out = cli(tmp_path, 3, "run", relu(5), "--target", "mine", "--allow-cpu")
    reason = r"(is not installed|\S+ sees no GPU|\S+ was built without CUDA)"
    assert re.fullmatch(rf"NOTHING TESTED on mine\. (PyTorch|CuPy) {reason}\.\n", out)


@pytest.mark.parametrize("value", ["jax", "Torch", None, ["torch"]])
def test_another_value_is_wrong_usage(tmp_path, value):
    (tmp_path / "mine.py").write_text(f"ARRAYS = {value!r}\n{FUNCTION}")
    _, err = finish(start(tmp_path, "run", relu(5), "--target", "mine"), 2)
    assert f"ARRAYS is {value!r}: it takes one of numpy, torch, cupy" in err


def test_numpy_may_be_named():
    module = by_pointer.module("numpy", activation=numpy_target.activation)
    assert testing.check(relu(5), module).status == "pass"

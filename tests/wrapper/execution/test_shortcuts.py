"""A call that has come often takes a shortcut, which must turn away every call that differs."""

import gc
import types
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import stand_in as stand_ins
from numpy.testing import assert_allclose, assert_array_equal

import cudnn_ctypes as cudnn
from cudnn_ctypes._device import torch_arrays
from cudnn_ctypes._execution import dispatch

X = np.random.default_rng(0).integers(-4, 5, (8, 4, 4, 4, 4)).astype(np.float32)


class Library(NamedTuple):
    on_gpu: Callable
    on_host: Callable


@pytest.fixture(
    params=[
        "stand-in",
        *(pytest.param(name, marks=pytest.mark.gpu) for name in ("own", "cupy", "torch")),
    ]
)
def library(request):
    module = None if request.param == "own" else request.param.replace("-", "_")
    module = module and request.getfixturevalue(module)
    if request.param == "torch":
        return Library(lambda host: module.tensor(host, device="cuda"), lambda x: x.cpu().numpy())
    if request.param == "cupy":
        return Library(module.asarray, module.asnumpy)
    return Library(cudnn.to_device, cudnn.DeviceArray.numpy)


@pytest.fixture
def made_familiar(monkeypatch):
    """Repeats a call until it has a shortcut. Gives a list of the calls that then take none."""
    stand_ins.forget_plans()
    slow_calls, by_route = [], dispatch._by_route
    monkeypatch.setattr(
        dispatch, "_by_route", lambda *given: slow_calls.append(given[0]) or by_route(*given)
    )

    def repeat(call):
        for _ in range(max(dispatch.SHORTCUT_AFTER)):
            slow_calls.clear()
            call()
            if not slow_calls:
                return slow_calls
        pytest.fail("the call got no shortcut")

    yield repeat
    stand_ins.forget_plans()


def relu(x, out=None, **options):
    return cudnn.activation(x, "relu", out=out, **options)


CALLS = {
    "legacy": relu,
    "graph": lambda x, out: cudnn.activation(x, "abs", out=out),
    "repaired": lambda x, out: cudnn.pool(x, "max", 3, stride=1, padding=1, out=out),
    "one array twice": lambda x, out: cudnn.activation_backward(x, x, x, "relu", out=out),
    "overlapping inputs": lambda x, out: cudnn.convolution(x, x[:, :, :1, :1], out=out),
}


@pytest.mark.parametrize("has_out", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_a_shortcut_serves_new_addresses(library, made_familiar, name, has_out):
    call, x, outs = CALLS[name], library.on_gpu(X), library.on_gpu(np.zeros_like(X))
    expected = [library.on_host(call(x[index], None)) for index in range(len(X))]
    slow_calls = made_familiar(lambda: call(x[0], outs[0] if has_out else None))
    results = [call(x[index], outs[index] if has_out else None) for index in range(len(X))]
    assert_array_equal([library.on_host(result) for result in results], expected)
    assert not slow_calls


def test_new_outputs_may_come_before_updated_ones(library, made_familiar):
    def train(x):
        scale, bias, mean, variance = (library.on_gpu(np.full(4, n, "f")) for n in (1, 0, 0, 1))
        running = {"running_mean": mean, "running_var": variance}
        _, saved, _ = cudnn.norm(x, "batch", scale, bias, training=True, momentum=0.5, **running)
        return library.on_host(saved).ravel(), library.on_host(mean)

    slow_calls = made_familiar(lambda: train(library.on_gpu(X[0])))
    mean = X[1].mean((0, 2, 3))
    assert_allclose(train(library.on_gpu(X[1])), [mean, mean / 2], atol=1e-6)
    assert not slow_calls


# Each makes an input of the same shape from a (2, 8, 8) array, in any library.
OTHER_INPUTS = {
    "strides": lambda x: x[0, :, ::2][:4],
    "alignment": lambda x: x[0, :4, 1:5],
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("change", OTHER_INPUTS)
def test_other_layouts_of_one_shape_are_told_apart(library, made_familiar, change, dtype):
    host = X.reshape(-1, 8, 8)[:2]
    x, other = library.on_gpu(host), library.on_gpu(host.astype(dtype))
    slow_calls = made_familiar(lambda: relu(x[0, :4, :4]))
    result = relu(OTHER_INPUTS[change](other))
    assert_array_equal(library.on_host(result), OTHER_INPUTS[change](host).clip(0))
    assert len(slow_calls) == 1


def test_a_wrong_output_is_still_refused(library, made_familiar):
    memory, doubles = (library.on_gpu(np.ones(64, dtype)) for dtype in "fd")
    x = memory[24:32]
    for out in None, x, x[:], memory[32:40]:
        made_familiar(lambda out=out: relu(x, out))
    for out, error, text in (
        (memory[28:36], ValueError, "out partly overlaps x"),
        (memory[20:28], ValueError, "out partly overlaps x"),
        (memory[:4], ValueError, "out has shape"),
        (doubles[:8], TypeError, "out is float64"),
        (np.ones(8, "f"), TypeError, "out is not on a GPU"),
    ):
        with pytest.raises(error, match=text):
            relu(x, out)


def test_a_call_in_place_is_told_from_one_that_is_not(library, made_familiar):
    """Log softmax in place first copies its input, which the repair reads."""
    host = np.array([[0, -3e38, 1, 2]] * 4, "f")
    x, out = library.on_gpu(host), library.on_gpu(host)
    slow_calls = made_familiar(lambda: cudnn.softmax(x, algorithm="log", out=out))
    cudnn.softmax(x, algorithm="log", out=x[:])
    assert_array_equal(library.on_host(x), library.on_host(out))
    assert len(slow_calls) == 1


def test_options_that_look_alike_get_no_shortcut(library):
    x, one = library.on_gpu(np.ones(4, "f")), np.float32(1)
    for _ in range(min(dispatch.SHORTCUT_AFTER) + 2):
        relu(x, alpha=one)
    assert library.on_host(relu(x, alpha=one.view(np.int32))).max() == one.view(np.int32)


def test_a_shortcut_keeps_no_array_alive(library, made_familiar):
    arrays = [library.on_gpu(X), library.on_gpu(X)]
    made_familiar(lambda: relu(*arrays))
    references = [*map(weakref.ref, arrays)]
    arrays.clear()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_another_stream_or_device_is_noticed(stand_in, made_familiar):
    x = cudnn.to_device(X)
    made_familiar(lambda: relu(x))
    assert relu(cudnn.to_device(X, device=1)).device == 1
    other = cudnn.to_device(X, stream=7)
    stand_in.driver.log.clear()
    relu(other)
    relu(x, stream=9)
    assert [stream for name, *stream in stand_in.driver.log if name == "activation"] == [[7], [9]]


def test_a_new_output_keeps_its_stream_alive(stand_in, made_familiar):
    class Stream:
        ptr = 7

    x, streams = cudnn.to_device(X), [Stream(), Stream()]
    slow_calls = made_familiar(lambda: relu(x, stream=streams[0]))
    reference, result = weakref.ref(streams[1]), relu(x, stream=streams.pop())
    assert (bool(reference()), result.shape, slow_calls) == (True, X.shape, [])


def test_every_call_waits_for_the_replays_that_write_its_arrays(stand_in, made_familiar):
    plain, log = cudnn.to_device(X, stream=7), stand_in.driver.log
    stand_in.driver.capturing = 7
    captured = relu(plain)
    stand_in.driver.capturing = None
    made_familiar(lambda: relu(plain))
    for _ in range(100):
        log.clear()
        relu(captured)
        assert ("synchronize", "device") in log


def test_one_array_that_must_be_read_prevents_a_shortcut(stand_in):
    x, memory = cudnn.to_device(X), cudnn.to_device(X)
    out = types.SimpleNamespace(__cuda_array_interface__=memory.__cuda_array_interface__)
    for _ in range(20):
        relu(x, out)
    out.__cuda_array_interface__ = memory[:1].__cuda_array_interface__
    with pytest.raises(ValueError, match="out has shape"):
        relu(x, out)


def test_a_call_tries_only_a_few_shortcuts(stand_in, made_familiar):
    x = cudnn.to_device(np.ones(64, "f"))
    for step in range(1, dispatch.MOST_SHORTCUTS + 2):
        slow_calls = made_familiar(lambda step=step: relu(x[::step][:4]))
    relu(x[:4])
    assert len(slow_calls) == 1


@pytest.mark.gpu
def test_a_shortcut_follows_cupys_stream_and_can_be_captured(cupy, made_familiar):
    x, out = cupy.ones(8, "f"), cupy.ones(8, "f")
    made_familiar(lambda: relu(x, out))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        slow_calls = made_familiar(lambda: relu(x, out))
        stream.begin_capture()
        relu(x, out)
        graph = stream.end_capture()
        x.fill(3)
        graph.launch()
        assert (out.get().tolist(), slow_calls) == ([3] * 8, [])


@pytest.mark.gpu
def test_a_shortcut_follows_torchs_stream(torch, made_familiar):
    x, out = torch.ones(8, device="cuda"), torch.ones(8, device="cuda")
    made_familiar(lambda: relu(x, out))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert relu(x.fill_(2), out).sum().item() == 16


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_torchs_flags_and_versions(torch, made_familiar):
    x, out = torch.ones(8, device="cuda"), torch.ones(8, device="cuda")
    slow_calls, version = made_familiar(lambda: relu(x, out)), out._version
    assert (relu(x, out)._version, slow_calls) == (version + 1, [])
    for wrong, error, text in (
        (out.clone().requires_grad_(), ValueError, "read-only"),
        (torch._neg_view(out), ValueError, "resolve_neg"),
        (out.cpu(), TypeError, "not on a GPU"),
        (torch.nested.nested_tensor([out]), RuntimeError, "NestedTensor"),
    ):
        with pytest.raises(error, match=text):
            relu(x, wrong)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_torchs_glances_tell_tensors_apart_even_in_a_dispatch_mode(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", abs, raising=False)
    x = torch.ones(4, 4)
    others = [x.T, x[:2], x.half(), x.to("meta"), x.to_sparse(), x.clone().requires_grad_()]
    others += torch._neg_view(x), torch.nested.nested_tensor([x])
    candidates = [x + 1, *others]

    def alike():
        glances = [glance for glance in torch_arrays._glances([x]) if glance.args[0] is x]
        return [all(glance.func(y) == glance() for glance in glances) for y in candidates]

    class Mode(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, arguments=(), _keywords=None):
            answers.append(alike())
            return function(*arguments)

    answers = [alike()]
    with Mode():
        x.abs()
    assert answers == [[True] + [False] * len(others)] * 2
    assert not torch_arrays._glances([x.as_subclass(type("Custom", (torch.Tensor,), {}))])

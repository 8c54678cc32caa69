"""Convolution's array functions and handle methods, on the stand-in and on a GPU."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
import stand_in_graph
from numpy.testing import assert_allclose, assert_array_equal
from stand_in_graph import PretendEngine

import cudnn_ctypes as cudnn
from conformance import targets
from conformance.cases import catalog
from conformance.targets import numpy as kernels
from cudnn_ctypes._execution import tasks, timing
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._operations.convolution import choice, functions

CHANCE = np.random.default_rng(0)
X, W, BIAS, DY = (
    CHANCE.integers(-3, 4, shape).astype("f")
    for shape in [(2, 4, 7, 6), (8, 4, 3, 2), 8, (2, 8, 5, 5)]
)
Y = kernels.convolution(X, W, out=np.empty_like(DY))
DX = kernels.convolution_backward_data(DY, W, X.shape, out=np.empty_like(X))
DW = kernels.convolution_backward_filter(DY, X, W.shape, out=np.empty_like(W))


def on_gpu(*arrays):
    return [cudnn.to_device(array) for array in arrays]


def launched(stand_in):
    names = [entry[0] for entry in stand_in.driver.log if entry[0].startswith("engine")]
    stand_in.driver.log.clear()
    return names


def output_of(ports):
    return next(ports[name] for name in ("y", "dx", "dw") if name in ports)


def off_by_one(sound, ports, workspace):
    sound()
    output_of(ports)[-1, -1, -1, -1] += 1


def overruns(sound, ports, workspace):
    sound()
    ctypes.memset(output_of(ports).ctypes.data + output_of(ports).nbytes, 0, 4)


@pytest.mark.parametrize("engine", [None, "graph", "legacy", 0, "0", "0,default"])
def test_the_three_functions(any_gpu, engine):
    x, w, dy = on_gpu(X, W, DY)
    assert_array_equal(cudnn.convolution(x, w, engine=engine).numpy(), Y)
    assert_array_equal(cudnn.convolution_backward_data(dy, w, X.shape, engine=engine).numpy(), DX)
    assert_array_equal(cudnn.convolution_backward_filter(dy, x, W.shape, engine=engine).numpy(), DW)


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("mode", [None, "identity", "relu", "tanh", "leaky_relu", "elu"])
def test_a_bias_an_activation_and_a_blend(compiled_on_host, mode, has_bias):
    x, w, bias = on_gpu(X, W / 8, BIAS)
    sums = Y / 8 + BIAS[:, None, None] * has_bias
    coef = {"leaky_relu": 0.01, "elu": 1.0}.get(mode)
    expected = kernels.activation(sums, mode or "identity", coef=coef, out=np.empty_like(sums))
    options = {"bias": bias if has_bias else None, "activation": mode}
    assert_allclose(cudnn.convolution(x, w, **options).numpy(), expected, rtol=1e-6)
    out = cudnn.to_device(DY)
    cudnn.bind(cudnn.convolution, x, w, **options, alpha=2, beta=-1, out=out)()
    assert_allclose(out.numpy(), 2 * expected - DY, atol=1e-5)


@pytest.mark.parametrize("groups", [1, 4, 32])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.gpu
def test_a_nan_survives_the_fused_relu(dtype, groups):
    host = np.ones((2, 8, 8, 32), dtype)
    host[0, 0, 0, 0] = np.nan
    x, w, bias = on_gpu(host, np.ones((32, 32 // groups, 3, 3), dtype), np.ones(32, dtype))
    arguments = x.transpose(0, 3, 1, 2), w
    options = {"bias": bias, "activation": "relu", "groups": groups}
    step = cudnn.bind(cudnn.convolution, *arguments, **options)
    for y in cudnn.convolution(*arguments, **options), step():
        assert np.isnan(y.numpy()[0, : 32 // groups, 0, 0]).all()


def test_a_new_output_has_the_layout_of_the_input(any_gpu):
    (x, w), last = on_gpu(X.transpose(0, 2, 3, 1), W), (0, 3, 1, 2)
    y = cudnn.convolution(x.transpose(last), w)
    assert (y.strides[1], cudnn.convolution(*on_gpu(X, W)).strides[-1]) == (4, 4)
    assert_array_equal(y.numpy(), Y)


def test_an_empty_batch_gives_an_empty_result(any_gpu):
    x, w = on_gpu(X[:0], W)
    assert (
        cudnn.convolution(x, w).shape == cudnn.bind(cudnn.convolution, x, w)().shape == Y[:0].shape
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 2}, r"x has 4 channels, but w \(8, 4, 3, 2\) with groups=2 takes 8"),
        ({"groups": 0}, "groups must be at least 1"),
        ({"dilation": 4}, r"w spans \(9, 5\), which does not fit x"),
        ({"stride": (1, 1, 1)}, "stride must have 2 values"),
        ({"padding": [(1, 2, 3), 0]}, "padding must have 2 values"),
        ({"padding": (1, 2, 3)}, "for each of 2 axes"),
        ({"padding": "no"}, "for each of 2 axes"),
        ({"padding": -1}, "padding must be at least 0"),
        ({"padding": ((1, 2.0), 0)}, "padding must be an integer, not 2.0"),
        ({"bias": BIAS[:7]}, r"bias has shape \(7,\), but w has 8 filters"),
        ({"bias": BIAS.astype("d")}, "bias is float64, but x is float32"),
        ({"activation": "clipped_relu"}, "activation must be one of sigmoid"),
        ({"tf32": "no"}, "tf32 must be True or False"),
        ({"engine": "fastest"}, "'fastest' is no engine"),
        ({"engine": "1,tile=2"}, "there is no knob 'tile'"),
        ({"engine": "legacy_magic"}, "algorithm must be one of implicit_gemm"),
        ({"engine": "legacy", "padding": [(0, 1), 0]}, "pad both ends of an axis alike"),
        ({"out": DY[:, :7]}, r"out has shape \(2, 7, 5, 5\), but the result has \(2, 8, 5, 5\)"),
        ({"beta": 1}, "it needs out="),
    ],
)
def test_what_does_not_fit_is_refused_by_name(stand_in, options, message):
    x, w = on_gpu(X, W)
    cudnn.convolution(x, w, padding=((1, 2), 0))  # a cached call must not excuse a later one
    options = {
        k: cudnn.to_device(v) if isinstance(v, np.ndarray) else v for k, v in options.items()
    }
    with pytest.raises((cudnn.ArgumentError, cudnn.ArgumentTypeError), match=message):
        cudnn.convolution(x, w, **options)


def test_a_gradients_shapes_are_checked(stand_in):
    x, w, dy = on_gpu(X, W, DY)
    with pytest.raises(cudnn.ArgumentError, match=r"dy has shape .* give \(2, 8, 6, 5\)"):
        cudnn.convolution_backward_data(dy, w, (2, 4, 8, 6))
    with pytest.raises(cudnn.ArgumentError, match="must both have 4 axes"):
        cudnn.convolution_backward_filter(dy, x, (8, 4, 3))
    with pytest.raises(cudnn.ArgumentError, match="needs at least one image"):
        cudnn.convolution_backward_filter(dy[:0], x[:0], W.shape)
    with pytest.raises(cudnn.ArgumentError, match="out cannot be computed in place of x"):
        cudnn.convolution(x, cudnn.to_device(W[:4, :, :1, :1]), out=x)


@pytest.mark.parametrize(
    "unfit",
    [
        *(
            PretendEngine(Engine(7, (), frozenset([note])))
            for note in ("NONDETERMINISTIC", "TENSOR_CORE", "DOWN_CONVERT_INPUTS", "FFT")
        ),
        PretendEngine(Engine(7, (), frozenset(), frozenset(["RUNTIME_COMPILATION"]))),
        PretendEngine(Engine(7), workspace=choice.MOST_WORKSPACE + 1),
    ],
)
def test_the_default_passes_over_an_unfit_engine(stand_in, monkeypatch, unfit):
    monkeypatch.setattr(
        stand_in_graph, "convolution_engines", [unfit, PretendEngine(Engine(9), ())]
    )
    cudnn.convolution(*on_gpu(X, W))
    cudnn.convolution(*on_gpu(X, W), tf32=True)
    is_tf32 = "TENSOR_CORE" in unfit.engine.numerical_notes
    assert launched(stand_in) == ["engine 9", "engine 7" if is_tf32 else "engine 9"]


@pytest.mark.parametrize("any_gpu", ["stand-in"], indirect=True)
@pytest.mark.parametrize("direction", ["forward", "backward_data", "backward_filter"])
def test_bind_takes_the_fastest_engine_that_is_right(
    compiled_on_host, stand_in, monkeypatch, direction
):
    x, w, dy = on_gpu(X, W, DY)
    arguments, expected = {
        "forward": ((cudnn.convolution, x, w), Y),
        "backward_data": ((cudnn.convolution_backward_data, dy, w, X.shape), DX),
        "backward_filter": ((cudnn.convolution_backward_filter, dy, x, W.shape), DW),
    }[direction]
    idle = PretendEngine(Engine(13), act=lambda *_: None)
    engines = [PretendEngine(Engine(10)), PretendEngine(Engine(11), act=off_by_one), idle]
    monkeypatch.setattr(stand_in_graph, "convolution_engines", engines)
    engines += [PretendEngine(Engine(12), lists=()), PretendEngine(Engine(14), act=overruns)]
    stand_in.driver.prices = {"engine 10": 9, "engine 11": 2, "engine 12": 3, "engine 13": 1}
    step = cudnn.bind(*arguments)
    assert_array_equal(x.numpy(), X)
    launched(stand_in)
    assert_array_equal(step().numpy(), expected)
    assert launched(stand_in) == ["engine 12"]
    stand_in.driver.prices["engine 10"] = 1  # another engine could give other bits
    cudnn.bind(*arguments)()
    assert launched(stand_in) == ["engine 12"]


@pytest.mark.parametrize("groups", [1, 64])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize("activation", [None, "relu"])
def test_bind_may_add_the_bias_in_a_second_pass(
    compiled_on_host, monkeypatch, groups, order, activation
):
    def prefers_two_launches(self, plans):
        return [-len(plan.launches) for plan in plans]

    monkeypatch.setattr(functions, "LAUNCH_BOUND", 1)
    monkeypatch.setattr(functions, "MOST_TIMED", 1)
    monkeypatch.setattr(timing._Bench, "times", prefers_two_launches)
    x, w, bias = (
        CHANCE.integers(-3, 4, shape).astype("f")
        for shape in [(2, 64, 5, 7), (64, 64 // groups, 1, 1), 64]
    )
    x[1, 3, 2, 2] = np.nan
    options = {"groups": groups, "activation": activation}
    with np.errstate(invalid="ignore"):
        expected = kernels.convolution(x, w, bias=bias, **options, out=np.empty_like(x))
    x, w, bias = on_gpu(x.transpose(order), w, bias)
    step = cudnn.bind(cudnn.convolution, x.transpose(*np.argsort(order)), w, bias=bias, **options)
    assert_array_equal(step().numpy(), expected)


@pytest.mark.parametrize("any_gpu", ["stand-in"], indirect=True)
def test_bind_refuses_when_no_engine_is_right(compiled_on_host, monkeypatch):
    only = PretendEngine(Engine(11), act=off_by_one)
    monkeypatch.setattr(stand_in_graph, "convolution_engines", [only])
    with pytest.raises(cudnn.UnsupportedError, match="is right on exact data"):
        cudnn.bind(cudnn.convolution, *on_gpu(X, W))


@pytest.mark.parametrize("any_gpu", ["stand-in"], indirect=True)
def test_bound_steps_share_a_workspace_but_for_a_capture(compiled_on_host, stand_in, monkeypatch):
    class Stream:
        ptr = 77

    used = []
    engine = PretendEngine(Engine(3), act=lambda s, _, at: (s(), used.append(at)), workspace=900)
    monkeypatch.setattr(stand_in_graph, "convolution_engines", [engine])
    x, w = (cudnn.to_device(array, stream=Stream()) for array in (X, W))
    steps = [cudnn.bind(cudnn.convolution, x, w, stride=stride) for stride in (1, 2)]
    used.clear(), stand_in.driver.log.clear()
    for step in steps * 2:
        step()
    assert (len(set(used)), [entry for entry in stand_in.driver.log if entry[0] == "free"]) == (
        1,
        [],
    )
    stand_in.driver.capturing = 77
    steps[0]()
    assert len(set(used)) == 2


@pytest.mark.parametrize("any_gpu", ["stand-in"], indirect=True)
def test_a_step_keeps_its_arrays_and_its_stream(compiled_on_host):
    class Stream:
        def __cuda_stream__(self):
            return 0, 77

    given = [*on_gpu(X, W), Stream()]
    step = cudnn.bind(cudnn.convolution, *given[:2], out=cudnn.to_device(DY), stream=given[2])
    alive = [weakref.ref(given[0]._memory), weakref.ref(given[2])]
    given.clear(), gc.collect()
    assert all(item() for item in alive)
    assert_array_equal(step().numpy(), Y)


def cases(pattern, step):
    small = [key for key, size in catalog.select([pattern]).items() if size < 9000]
    return [key for key in small if "/float16" not in key and "residual" not in key][::step]


@pytest.mark.parametrize(("target", "step"), [("cudnn-arrays", 3), ("cudnn-bind", 23)])
def test_the_suites_cases(compiled_on_host, target, step):
    opened = targets.load(target)
    results = [catalog.run(key, opened) for key in cases("convolution/*", step)]
    assert [result for result in results if result.status != "pass"][:3] == []


def test_large_tensors_are_divided_by_images(any_gpu, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SPAN", 90)
    monkeypatch.setattr(tasks, "MAX_STAGED", 70)
    opened, shape = targets.load("cudnn-arrays"), "5x4x5x5/filters=6/window=3"
    endings = ["forward", "backward_data", "backward_filter"]
    keys = [
        f"convolution/plain/{d}/float32/{shape}{o}" for d in endings for o in ("", "/in=sliced")
    ]
    keys += [f"{keys[0]}/bias/activation=relu/beta=1", f"{keys[0]}/activation=relu/out=reversed"]
    assert {catalog.run(key, opened).status for key in keys} == {"pass"}


def test_descriptors_give_their_settings_back():
    w = cudnn.FilterDescriptor((8, 2, 3, 2), "float16", layout="nhwc")
    assert repr(w) == "FilterDescriptor(shape=(8, 2, 3, 2), dtype='float16', layout='nhwc')"
    settings = {"stride": (2, 1), "padding": (0, 4), "dilation": (1, 3), "groups": 2, "tf32": True}
    convolution = cudnn.ConvolutionDescriptor("float32", **settings)
    assert {name: getattr(convolution, name) for name in settings} == settings
    assert not cudnn.ConvolutionDescriptor("float32", stride=(1, 1, 1)).tf32
    assert convolution.output_shape(cudnn.TensorDescriptor(X.shape, "f"), w) == (2, 8, 3, 11)
    with pytest.raises(cudnn.UnsupportedError, match="both ends"):
        cudnn.ConvolutionDescriptor("float32", padding=[(0, 1), 0])
    for name, value in ("tf32", "no"), ("padding", "same"):
        with pytest.raises(cudnn.Error, match=f"{name} must be .*{value}"):
            cudnn.ConvolutionDescriptor("float32", **{name: value})


def test_the_handles_methods(any_gpu):
    handle, convolution = cudnn.Handle(), cudnn.ConvolutionDescriptor("float32")
    hosts = X, DY, Y, X, BIAS.reshape(1, 8, 1, 1)
    x, dy, y, dx, bias = ((cudnn.TensorDescriptor(a.shape, "f"), cudnn.to_device(a)) for a in hosts)
    w, dw = ((cudnn.FilterDescriptor(W.shape, "f"), cudnn.to_device(W)) for _ in range(2))
    handle.convolution_forward(*x, *w, convolution, *y, alpha=2, beta=1)
    assert_array_equal(y[1].numpy(), 3 * Y)
    handle.convolution_forward(*x, *w, convolution, *y, algorithm="implicit_gemm")
    assert_array_equal(y[1].numpy(), Y)
    handle.convolution_bias_activation_forward(*x, *w, convolution, *bias, *y)
    assert_array_equal(y[1].numpy(), np.maximum(Y + hosts[-1], 0))
    handle.convolution_backward_data(*w, *dy, convolution, *dx)
    handle.convolution_backward_filter(*x, *dy, convolution, *dw)
    assert_array_equal(dx[1].numpy(), DX), assert_array_equal(dw[1].numpy(), DW)
    with pytest.raises(cudnn.ArgumentError, match=r"y has shape \(2, 4, 7, 6\), but x"):
        handle.convolution_forward(*x, *w, convolution, *dx)
    with pytest.raises(cudnn.ArgumentTypeError, match="w_desc must be a FilterDescriptor"):
        handle.convolution_forward(*x, *dx, convolution, *y)


@pytest.mark.gpu
def test_a_bound_step_is_replayed_in_a_cuda_graph_with_torch(torch):
    x, w = (torch.randint(-2, 3, s, device="cuda").half() for s in [(8, 64, 9, 9), (64, 64, 3, 3)])
    step, graph = cudnn.bind(cudnn.convolution, x, w), torch.cuda.CUDAGraph()  # NCHW: a workspace
    with torch.cuda.graph(graph):
        y = step()
    x.neg_(), graph.replay()
    assert torch.equal(y.cpu().double(), torch.conv2d(x.cpu().double(), w.cpu().double()))

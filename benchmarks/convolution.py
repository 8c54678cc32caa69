"""Convolution beside PyTorch: checking every engine, and the bound calls.

Arguments name the parts: checking, checking-256, gpu and fused. `--quick` takes every fourth
layer, and `--each` lists those that are slower. Needs a GPU and PyTorch.
"""

import contextlib
import functools
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from suite_time import command
from timing import gpu_microseconds, header, heading, random, row, with_bar
from torch.nn import functional

import cudnn_ctypes as cudnn
from conformance import results_file
from conformance.cases import ids
from conformance.operations.convolution import geometry, problems
from cudnn_ctypes._execution import bind
from cudnn_ctypes._operations.convolution import choice, tasks
from cudnn_ctypes._operations.convolution.calls import keeps_precision

SLOWER = 0.97  # PyTorch's time over ours
# Layers of other networks, at sizes of their own.
OTHERS = [
    "32x96x56x56/filters=96/window=7/padding=3/groups=96",
    "32x256x28x28/filters=256/window=3/padding=1/groups=32",
    "8x256x65x65/filters=256/window=3/padding=12/dilation=12",
    "4x64x256x256/filters=64/window=3/padding=1",
    "16x512x1500/filters=512/window=3/stride=2/padding=1",
    "2x32x48x48x48/filters=64/window=3/padding=1",
    "64x3x224x224/filters=384/window=16/stride=16",
]


def layer_ids(texts, directions):
    ending = "in=nhwc/out=nhwc/engine=precompiled"
    pairs = itertools.product(texts, directions)
    return [f"convolution/plain/{direction}/float16/{text}/{ending}" for text, direction in pairs]


def checked(case_ids):
    with tempfile.TemporaryDirectory() as folder:
        (listing := Path(folder, "ids")).write_text("\n".join(case_ids))
        seconds = command("run", f"@{listing}", "--json", f"{folder}/run.json")
        return seconds, results_file.load(Path(folder, "run.json")).cases


def checking():
    """The rival's `assert_close` is timed once for each layer, and counted for each engine."""
    seconds, results = checked(layer_ids(problems.resnet_50(64), ["forward"]))
    rival = 0.0
    for result in with_bar(results):
        layer = Layer(ids.parse(result.id), torch.float16, "NHWC")
        actual, start = layer.theirs("forward")(), time.perf_counter()
        expected = layer.kernel(layer.x.cpu().double(), layer.w.cpu().double()).half()
        middle = time.perf_counter()
        torch.testing.assert_close(actual.cpu(), expected, atol=0.5, rtol=1e-2)
        rival += middle - start + (time.perf_counter() - middle) * result.engine_runs
    print(f"A CPU reference and assert_close: {rival:.0f} s, {rival / seconds:.1f} times as long.")


class Layer:
    def __init__(self, case, dtype, layout, tf32=False):
        self.x, self.w, self.y = (random(s, dtype, layout) for s in geometry.shapes(case).values())
        self.w *= geometry.terms(case) ** -0.5
        _, _, stride, padding, _, dilation = zip(*geometry.axes(case), strict=True)
        self.settings = {"stride": stride, "padding": padding, "dilation": dilation}
        self.settings["groups"], self.tf32 = case["groups"], tf32
        self.kernel = functools.partial(getattr(functional, f"conv{len(stride)}d"), **self.settings)

    def ours(self, direction, **more):
        x, w, y = self.x, self.w, self.y
        function, *arguments = {
            "forward": (cudnn.convolution, x, w),
            "backward_data": (cudnn.convolution_backward_data, y, w, x.shape),
            "backward_filter": (cudnn.convolution_backward_filter, y, x, w.shape),
        }[direction]
        return cudnn.bind(function, *arguments, **self.settings, tf32=self.tf32, **more)

    def theirs(self, direction):
        torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = self.tf32, True
        if direction == "forward":
            return lambda: self.kernel(self.x, self.w)
        *settings, groups = self.settings.values()
        wanted = [direction == "backward_data", direction == "backward_filter", False]
        rest = None, *settings, False, [0] * len(settings[0]), groups, wanted
        return lambda: torch.ops.aten.convolution_backward(self.y, self.x, self.w, *rest)


def cases(texts):
    return [ids.parse(case_id) for case_id in layer_ids(texts, ["forward"])]


def summary(title, ratios):
    """`ratios` has, for each call, that of the default and that of `unrestricted`."""
    values, worst = [ratio for ratio, _ in ratios.values()], min(ratios, key=ratios.get)
    slower = [sum(pair[nth] < SLOWER for pair in ratios.values()) for nth in (0, 1)]
    mean, best = statistics.geometric_mean(values), max(values)
    row(title, len(values), f"{mean:.2f}", f"{best:.2f}", *slower, f"{min(values):.2f}", worst)


def forget_choices():
    choice._all_fit.cache_clear()
    bind._chosen.cache_clear()


@contextlib.contextmanager
def unrestricted():
    """Let `bind` take what PyTorch may: engines that are inexact, vary or round their sums."""

    def is_fit(engine, problem, tf32):
        return keeps_precision(engine, problem.dtype, tf32)

    forget_choices()
    with (
        mock.patch.object(choice, "_is_fit", is_fit),
        mock.patch.object(choice, "MOST_WORKSPACE", 2**34),
        mock.patch.object(tasks.Convolution, "trial", lambda *_: None),
    ):
        yield
    forget_choices()


def ratios_of(ours, theirs):
    def ratio():
        times = gpu_microseconds({"ours": ours(), "theirs": theirs})
        return round(times["theirs"] / times["ours"], 2)

    if (default := ratio()) >= SLOWER:
        return default, default
    with unrestricted():
        return default, ratio()


def sets(step):
    """Each one's title, layers and arguments."""
    resnet, others = cases(problems.resnet_50(64)), cases(OTHERS)
    yield "ResNet-50, float16 NHWC", resnet[::step], (torch.float16, "NHWC")
    yield "others, bfloat16 NCHW", others[::step], (torch.bfloat16, "NCHW")
    yield "ResNet-50, TF32 NCHW", resnet[1 :: 4 * step], (torch.float32, "NCHW", True)
    yield "ResNet-50, float32 NCHW", resnet[2 :: 4 * step], (torch.float32, "NCHW")


def compared(title, rivals, step):
    heading(title)
    header("layers", "calls", "mean", "best", "over 3% slower", "on any engine", "worst", "at")
    for name, layers, arguments in sets(step):
        ratios = {}
        for case in with_bar(layers):
            problem = case.id.partition("float16/")[2].partition("/in=")[0]
            for direction, ours, theirs in rivals(Layer(case, *arguments)):
                ratios[f"{direction} {problem}"] = ratios_of(ours, theirs)
        summary(name, ratios)
        if "--each" in sys.argv:
            print({key: pair for key, pair in ratios.items() if pair[0] < SLOWER})


def plain(layer):
    for direction in geometry.DIRECTIONS:
        yield direction, functools.partial(layer.ours, direction), layer.theirs(direction)


def with_bias_and_relu(layer):
    bias = torch.randn(len(layer.w), device="cuda", dtype=layer.w.dtype)
    layer.theirs("forward")  # for its settings
    ours = functools.partial(layer.ours, "forward", bias=bias, activation="relu")
    yield "forward", ours, lambda: layer.kernel(layer.x, layer.w, bias).relu_()


if __name__ == "__main__":
    step = 4 if "--quick" in sys.argv else 1
    parts = {
        "checking": checking,
        "checking-256": lambda: checked(layer_ids(problems.resnet_50(256), geometry.DIRECTIONS)),
        "gpu": lambda: compared("PyTorch's GPU time over a bound call's", plain, step),
        "fused": lambda: compared("The same with a bias and ReLU", with_bias_and_relu, step),
    }
    for part in [word for word in sys.argv[1:] if not word.startswith("--")] or parts:
        parts[part]()

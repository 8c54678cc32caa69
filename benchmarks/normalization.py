"""The normalization functions beside PyTorch's, on small and large arrays.

Arguments name the parts: host and gpu. `--quick` takes every third large problem. Needs a GPU and
PyTorch.
"""

import functools
import itertools
import sys

import torch
from timing import gpu_microseconds, header, heading, host_microseconds, random, row, with_bar

import cudnn_ctypes as cudnn

aten = torch.ops.aten
EPSILON, MOMENTUM = 1e-5, 0.1
SMALL = [
    ("batch", (2, 8, 4, 4), torch.float32, "NCHW"),
    ("batch", (2, 8, 4, 4), torch.float16, "NHWC"),
    ("instance", (2, 8, 4, 4), torch.float32, "NCHW"),
    ("layer", (4, 128), torch.bfloat16, "rows"),
    ("rms", (4, 128), torch.bfloat16, "rows"),
]
LARGE = [
    *(
        (mode, shape, dtype, layout)
        for mode, shape in [
            ("batch", (64, 64, 112, 112)),
            ("batch", (64, 1024, 14, 14)),
            ("instance", (8, 64, 256, 256)),
        ]
        for dtype, layout in [(torch.float32, "NCHW"), (torch.float16, "NHWC")]
    ),
    *(
        (mode, shape, dtype, "rows")
        for mode in ("layer", "rms")
        for shape, dtype in [
            ((16384, 768), torch.bfloat16),
            ((8192, 4096), torch.bfloat16),
            ((8192, 1000), torch.float32),
            ((262144, 64), torch.float16),
        ]
    ),
]


class Layer:
    """Both libraries' calls on one set of arrays. Each saves the statistics for its gradient."""

    def __init__(self, mode, shape, dtype, layout):
        self.mode, self.x, self.dy = (
            mode,
            random(shape, dtype, layout),
            random(shape, dtype, layout),
        )
        is_by_row = mode in ("layer", "rms")
        width, kind = (shape[-1], dtype) if is_by_row else (shape[1], torch.float32)
        self.scale, bias, *running = (
            torch.ones(width, dtype=kind, device="cuda") for _ in range(4)
        )
        self.bias = None if mode == "rms" else bias
        self.running = running if mode == "batch" else [None, None]

    def ours(self, direction):
        """The bound call, and the one-shot call that allocates its results."""
        running = dict(zip(("running_mean", "running_var"), self.running, strict=True))
        call = functools.partial(
            cudnn.norm, self.x, self.mode, self.scale, self.bias, training=True, **running
        )
        if direction == "backward":
            saved = dict(zip(("inverse_std", "mean"), call()[:0:-1], strict=False))
            arguments = self.dy, self.x, self.mode, self.scale
            call = functools.partial(cudnn.norm_backward, *arguments, **saved)
        return {"bound": cudnn.bind(call.func, *call.args, **call.keywords), "one-shot": call}

    def theirs(self, direction):
        """PyTorch's own operators, with no autograd around them."""
        forward, backward = getattr(self, f"_{self.mode}")()
        return forward if direction == "forward" else backward

    def _batch(self):
        return _batch_norm(self.x, self.dy, self.scale, self.bias, self.running)

    def _instance(self):
        x, dy, scale, bias = self.x, self.dy, self.scale, self.bias

        def as_one_image(array):
            return array.contiguous().view(1, -1, *x.shape[2:])

        repeated = scale.repeat(len(x)), bias.repeat(len(x))
        _, gradient = _batch_norm(as_one_image(x), as_one_image(dy), *repeated, self.running)
        return (
            lambda: torch.instance_norm(x, scale, bias, None, None, True, MOMENTUM, EPSILON, True),
            lambda: [total.view(len(x), -1).sum(0) for total in gradient(as_one_image(dy))[1:]],
        )

    def _layer(self):
        x, dy, scale, bias, shape = self.x, self.dy, self.scale, self.bias, self.scale.shape
        forward = functools.partial(torch.native_layer_norm, x, shape, scale, bias, EPSILON)
        rest = *forward()[1:], scale, bias, [True] * 3
        return forward, lambda: aten.native_layer_norm_backward.default(dy, x, shape, *rest)

    def _rms(self):
        x, dy, scale, shape = self.x, self.dy, self.scale, self.scale.shape
        rest = aten._fused_rms_norm(x, shape, scale, EPSILON)[1], scale, [True] * 2
        return (
            lambda: torch.rms_norm(x, shape, scale, EPSILON),
            lambda: aten._fused_rms_norm_backward.default(dy, x, shape, *rest),
        )


def _batch_norm(x, dy, scale, bias, running):
    arguments = x, scale, bias, *running, True, MOMENTUM, EPSILON, True
    _, *saved, reserve, backend = torch._batch_norm_impl_index(*arguments)
    rest = scale, *running, *saved, True, EPSILON, [True] * 3, reserve
    return (
        lambda: torch.batch_norm(*arguments),
        lambda dy=dy: aten._batch_norm_impl_index_backward.default(backend, x, dy, *rest),
    )


def compared(title, problems, timer):
    heading(title)
    header("mode", "shape", "dtype", "layout", "direction", "bound", "one-shot", "PyTorch", "ratio")
    for problem, direction in with_bar(itertools.product(problems, ("forward", "backward"))):
        (mode, shape, dtype, layout), layer = problem, Layer(*problem)
        times = timer(layer.ours(direction) | {"PyTorch": layer.theirs(direction)})
        about = mode, "x".join(map(str, shape)), str(dtype).removeprefix("torch."), layout
        ratio = times["PyTorch"] / times["bound"]
        row(*about, direction, *(f"{time:.1f}" for time in times.values()), f"{ratio:.2f}")


if __name__ == "__main__":
    parts = [word for word in sys.argv[1:] if not word.startswith("--")] or ["host", "gpu"]
    if "host" in parts:
        compared("Host time on small arrays, in us", SMALL, host_microseconds)
    if "gpu" in parts:
        step = 3 if "--quick" in sys.argv else 1
        compared("GPU time on large arrays, in us", LARGE[::step], gpu_microseconds)

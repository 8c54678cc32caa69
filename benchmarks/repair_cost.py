"""What being right costs on large ordinary data: the default call beside engine="legacy".

Needs a GPU and PyTorch.
"""

import functools

import torch
from timing import gpu_microseconds, header, heading, random, row, with_bar

import cudnn_ctypes as cudnn

IMAGES, DTYPES = (29, 72, 151, 157), (torch.float16, torch.bfloat16, torch.float32, torch.float64)
AVERAGE = "average_include_padding"


def forward(function, *options, shape=IMAGES, layout="NCHW", in_place=False, beta=0, **keywords):
    def make(dtype):
        x = random(shape, dtype, layout)
        out = x if in_place else function(x, *options, **keywords)
        return functools.partial(function, x, *options, out=out, beta=beta, **keywords)

    return make


def backward(function, gradient, *options, layout="NCHW", **keywords):
    def make(dtype):
        x = random(IMAGES, dtype, layout)
        y = function(x, *options, **keywords)
        arguments = torch.randn_like(y), x, y, *options
        return functools.partial(gradient, *arguments, out=torch.empty_like(x), **keywords)

    return make


def calls():
    yield "ELU", forward(cudnn.activation, "elu")
    yield "ELU, in place", forward(cudnn.activation, "elu", in_place=True)
    yield "swish", forward(cudnn.activation, "swish")
    yield "swish backward", backward(cudnn.activation, cudnn.activation_backward, "swish")
    for layout in "NCHW", "NHWC":
        for name, mode, window, stride in ("max", "max", 3, 2), ("average", AVERAGE, 3, 1):
            options = {"stride": stride, "layout": layout}
            title = f"{name} pool {window}x{window}/{stride} {layout}"
            yield title, forward(cudnn.pool, mode, window, **options)
            yield (
                f"{title} backward",
                backward(cudnn.pool, cudnn.pool_backward, mode, window, **options),
            )
    yield "max pool 3x3/2 NCHW, beta=1", forward(cudnn.pool, "max", 3, stride=2, beta=1)
    for algorithm in "accurate", "log":
        name = "softmax" if algorithm == "accurate" else "log softmax"
        softmax = functools.partial(forward, cudnn.softmax, algorithm=algorithm)
        for length in 10, 77, 1000, 50257:
            yield f"{name}, rows of {length:,}", softmax(shape=(5 * 10**7 // length, length))
        yield f"{name}, 72 channels", softmax(1)
        yield f"{name}, rows of 1,000, in place", softmax(shape=(50000, 1000), in_place=True)


if __name__ == "__main__":
    heading("One-shot calls on 50M elements: the default's time over the legacy call's")
    header("call", *(str(dtype).removeprefix("torch.") for dtype in DTYPES))
    for name, make in with_bar(calls()):
        ratios = []
        for dtype in DTYPES:
            call = make(dtype)
            times = gpu_microseconds(
                {e: functools.partial(call, engine=e) for e in (None, "legacy")}
            )
            ratios.append(f"{times[None] / times['legacy']:.2f}")
        row(name, *ratios)

"""Large arrays: this package, engine by engine, beside PyTorch and a device copy.

Needs a GPU, PyTorch and CuPy. Arguments name the parts: operations, activations, pooling.
"""

import functools
import itertools
import statistics
import sys

import cupy
import torch
from operations import OPERATIONS
from timing import gpu_microseconds, header, heading, random, row, with_bar
from torch.nn import functional

import cudnn_ctypes as cudnn

# mode, shape, window, stride, padding, ceil mode
NETWORKS = {
    "AlexNet 1": ("max", (256, 96, 55, 55), 3, 2, 0, False),
    "AlexNet 5": ("max", (256, 256, 13, 13), 3, 2, 0, False),
    "GoogLeNet v1": ("max", (96, 192, 28, 28), 3, 1, 1, False),
    "GoogLeNet v3 max": ("max", (96, 64, 147, 147), 3, 2, 0, False),
    "GoogLeNet v3 average": ("average_include_padding", (96, 192, 35, 35), 3, 1, 1, False),
    "ResNet-50 max": ("max", (50, 64, 112, 112), 3, 2, 0, True),
    "ResNet-50 average": ("average_include_padding", (50, 2048, 7, 7), 7, 1, 0, False),
    "3D U-Net": ("max", (1, 64, 64, 64, 64), 2, 2, 0, False),
    "I3D": ("max", (1, 64, 16, 112, 112), (1, 3, 3), 2, (0, 1, 1), False),
}
ACTIVATIONS = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "elu": functional.elu,
    "swish": functional.silu,
    "gelu": functional.gelu,
}


def all_operations():
    heading(
        "One-shot calls on float32 (37, 61, 222, 226), in GB/s of inputs read and output written"
    )
    header("operation", "unrepaired", "on PyTorch arrays", "on CuPy arrays", "PyTorch", "copy")
    for name, operation in with_bar(list(OPERATIONS.items())[:6]):
        *_, out = tensors = operation.arrays((37, 61, 222, 226))
        source, copy = (torch.empty_like(max(tensors, key=torch.numel)) for _ in range(2))
        unrepaired = functools.partial(operation.function, engine="legacy")
        calls = {"unrepaired": functools.partial(operation.ours, unrepaired, *tensors)}
        for kind in torch, cupy:
            arrays = map(kind.from_dlpack, tensors)
            calls[kind] = functools.partial(operation.ours, operation.function, *arrays)
        calls["PyTorch"] = functools.partial(operation.theirs, *tensors)
        calls["copy"] = functools.partial(copy.copy_, source)
        times, moved = gpu_microseconds(calls), sum(tensor.nbytes for tensor in tensors)
        if name == "tanh backward":
            moved -= out.nbytes  # x is not needed
        copied = 2 * source.nbytes / times.pop("copy")
        row(name, *(f"{moved / us / 1e3:,.0f}" for us in times.values()), f"{copied / 1e3:,.0f}")


def activations():
    heading("Bound activations on 177M and 104M elements, in GB/s")
    header(
        "mode", "data", "legacy", "graph", "bind", "PyTorch", "copy", "bind / legacy", "bind / copy"
    )
    data = [
        (torch.float16, (53, 67, 223, 223), "NCHW"),
        (torch.bfloat16, (45, 72, 178, 180), "NHWC"),
    ]
    cases = [*itertools.product(ACTIVATIONS, data), ("tanh", (torch.float32, *data[0][1:]))]
    for mode, (dtype, shape, layout) in with_bar(cases):
        x = random(shape, dtype, layout)
        out = torch.empty_like(x)
        engines = ["graph", None] if mode == "gelu" else ["legacy", "graph", None]
        calls = {e: cudnn.bind(cudnn.activation, x, mode, out=out, engine=e) for e in engines}
        calls["torch"] = functools.partial(ACTIVATIONS[mode], x)
        calls["copy"] = functools.partial(out.copy_, x)
        rate = {name: 2 * x.nbytes / us / 1e3 for name, us in gpu_microseconds(calls).items()}
        cells = [
            f"{rate[k]:,.0f}" if k in rate else ""
            for k in ("legacy", "graph", None, "torch", "copy")
        ]
        gain = f"{rate[None] / rate['legacy']:.2f}" if "legacy" in rate else ""
        row(mode, f"{str(dtype)[6:]} {layout}", *cells, gain, f"{rate[None] / rate['copy']:.0%}")


def pooling():
    heading("Bound float16 pooling, in us")
    header("network", "layout", "legacy", "graph", "bind", "PyTorch", "PyTorch / bind")
    ratios = {"NCHW": [], "NHWC": []}
    for (name, network), layout in with_bar(itertools.product(NETWORKS.items(), ratios)):
        mode, shape, window, stride, padding, ceil_mode = network
        x = random(shape, torch.float16, layout)
        options = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        theirs = getattr(functional, f"{'max' if mode == 'max' else 'avg'}_pool{len(shape) - 2}d")
        calls = {
            engine: cudnn.bind(cudnn.pool, x, mode, window, engine=engine, **options)
            for engine in ("legacy", "graph", None)
        }
        calls["torch"] = functools.partial(theirs, x, window, **options)
        times = gpu_microseconds(calls)
        ratios[layout].append(times["torch"] / times[None])
        row(name, layout, *(f"{us:.1f}" for us in times.values()), f"{ratios[layout][-1]:.2f}")
    ratios["both"] = ratios["NCHW"] + ratios["NHWC"]
    means = (f"{name} {statistics.geometric_mean(values):.2f}" for name, values in ratios.items())
    print(f"\nGeometric mean of PyTorch / bind: {', '.join(means)}")


if __name__ == "__main__":
    parts = {"operations": all_operations, "activations": activations, "pooling": pooling}
    for part in sys.argv[1:] or parts:
        parts[part]()

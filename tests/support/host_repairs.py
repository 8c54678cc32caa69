"""The repairs' own source, compiled for the CPU, and stand-in kernels that need them.

A warp has one lane here, and there is no float16. Only a GPU shows that the repairs suit cuDNN.
"""

import ctypes
import functools
import subprocess
import tempfile
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from conformance.targets import numpy as sound
from conformance.targets.storage import load, store
from cudnn_ctypes._execution import compiler

_CUDA = """
#include <math.h>
#include <string.h>
#define __device__ inline
#define __global__
#define __launch_bounds__(...)
struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 1;
template <class V> V min(V a, V b) { return a < b ? a : b; }
template <class V> V max(V a, V b) { return a < b ? b : a; }
template <class V> void atomicAdd(V* total, V value) { *total += value; }
template <class V> void atomicMax(V* most, V value) { *most = max(*most, value); }
#define __double_as_longlong(value) __builtin_bit_cast(long long, value)
#define __ffs __builtin_ffs
#define __float_as_uint(value) __builtin_bit_cast(unsigned, value)
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)
#define __ballot_sync(mask, vote) (vote)
#define __shfl_xor_sync(mask, value, gap) (value)
"""
_LAUNCH = f"""
extern "C" void launch(unsigned blocks, void** arguments) {{
    gridDim.x = blocks, blockDim.x = {compiler.THREADS};
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            entry(*(Call*)arguments[0], *(Settings*)arguments[1]);
}}
"""


@functools.cache
def _library(source):
    text, options = source.text(), source.options()
    with tempfile.TemporaryDirectory() as folder:
        words = ["c++", "-xc++", "-", "-shared", "-fPIC", "-w", *options, "-o", f"{folder}/it.so"]
        subprocess.run(words, input=_CUDA + text + _LAUNCH, text=True, check=True)
        return ctypes.CDLL(f"{folder}/it.so")


def run(source, blocks, arguments):
    _library(source).launch(blocks, arguments)


def _lowest(array):
    return -float(ml_dtypes.finfo(array.dtype).max)


def _activation(x, mode, *, coef=None, nan="propagate", **blend):
    if mode not in ("elu", "swish"):
        return sound.activation(x, mode, coef=coef, nan=nan, **blend)
    x = load(x)
    if mode == "elu":
        return store(np.where(x < 0, coef * (np.exp(x) - 1), x), **blend)
    y = sound.activation(x, mode, coef=coef, out=np.empty_like(x))
    return store(np.where(coef * x == -np.inf, np.nan, y), **blend)


def _activation_backward(dy, x, y, mode, *, coef, nan, **blend):
    if mode != "swish":
        return sound.activation_backward(dy, x, y, mode, coef=coef, nan=nan, **blend)
    z = coef * load(x)
    dx = sound.activation_backward(dy, x, y, mode, coef=coef, out=np.empty_like(z))
    return store(np.where(np.isinf(z), np.nan, np.where(z > 16, 0, dx)), **blend)


def _pool(x, mode, window, *, alpha, beta, out, **options):
    y = sound.pool(x, mode, window, **options, out=np.empty_like(load(out)))
    if mode == "max":
        return store(np.maximum(y, _lowest(out)), alpha, beta, out)
    return store(y * np.prod(window).item() / np.prod(window).item(), alpha, beta, out)


def _pool_backward(dy, x, y, mode, window, **options):
    dy = np.where(load(y) <= _lowest(y), 0, load(dy)) if mode == "max" else dy
    return sound.pool_backward(dy, x, y, mode, window, **options)


def _softmax(x, axis, *, algorithm, **blend):
    if algorithm == "fast":
        return sound.softmax(x, axis, algorithm=algorithm, **blend)
    padding, x = _lowest(x), load(x)
    top = np.maximum(x.max(axis, keepdims=True), padding)
    total = np.exp(x - top).sum(axis, keepdims=True) + np.exp(padding - top)
    y = x - (top + np.log(total)) if algorithm == "log" else np.exp(x - top) / total
    return store(y, **blend)


FLAWED = SimpleNamespace(
    activation=_activation,
    activation_backward=_activation_backward,
    pool=_pool,
    pool_backward=_pool_backward,
    softmax=_softmax,
    softmax_backward=sound.softmax_backward,
)

"""A sigmoid in CUDA C++, launched through CuPy, as a target. From this folder:

cudnn-conformance run 'activation/sigmoid/forward/*' --target my_kernel
cudnn-conformance sweep sigmoid --dtype float16 --target my_kernel
"""

import cupy

ARRAYS = "cupy"
DTYPES = ["float16", "float32"]
LAYOUTS = ["nchw", "offset"]  # the kernel takes no strides, and needs no alignment


def activation(x, mode, *, out):
    if mode != "sigmoid":
        raise NotImplementedError("only the sigmoid is written")
    KERNELS[x.dtype.name]((x.size // THREADS + 1,), (THREADS,), (x, out, cupy.int64(x.size)))


SOURCE = r"""
using float32 = float;
struct float16 {  // in place of cuda_fp16.h, which NVRTC does not find by itself
    unsigned short bits;
    __device__ float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

extern "C" __global__ void sigmoid(const DTYPE* x, DTYPE* y, long long n) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i >= n) return;
    // The textbook 1 / (1 + expf(-x)) fails: it gives 0 below -88.7, where expf overflows.
    float value = x[i], small = expf(-fabsf(value));
    y[i] = (value < 0 ? small : 1) / (1 + small);
}
"""
THREADS = 256


def compiled(dtype):
    # RawKernel always compiles with -ftz=true, which would flush subnormal results to 0.
    binary, _ = cupy.cuda.compiler.compile_using_nvrtc(SOURCE.replace("DTYPE", dtype))
    module = cupy.cuda.Module()
    module.load(binary)
    return module.get_function("sigmoid")


KERNELS = {dtype: compiled(dtype) for dtype in DTYPES}

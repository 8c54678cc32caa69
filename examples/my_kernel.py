"""A target that checks a hand-written CUDA kernel. From this folder:

cudnn-conformance run --target my_kernel 'activation/sigmoid/forward/*'
cudnn-conformance sweep sigmoid --dtype float32 --target my_kernel
"""

import cupy

DTYPES = ["float32"]
LAYOUTS = ["nchw"]
ENVIRONMENT = {"cupy": cupy.__version__}  # goes into results files

SOURCE = r"""
extern "C" __global__ void sigmoid(const float* x, float* y, long long n) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i >= n) return;
    // The textbook 1 / (1 + expf(-x)) fails: it gives 0 below -88.7, where expf overflows.
    float small = expf(-fabsf(x[i]));
    y[i] = (x[i] < 0 ? small : 1) / (1 + small);
}
"""
THREADS = 256

# RawKernel always compiles with -ftz=true, which would flush subnormal results to 0.
binary, _ = cupy.cuda.compiler.compile_using_nvrtc(SOURCE)
module = cupy.cuda.Module()
module.load(binary)
kernel = module.get_function("sigmoid")


def activation(x, mode, *, out):
    if mode != "sigmoid":
        raise NotImplementedError("only the sigmoid is written")
    source, result = cupy.asarray(x), cupy.asarray(out)
    kernel((x.size // THREADS + 1,), (THREADS,), (source, result, cupy.int64(x.size)))
    out[...] = result.get()

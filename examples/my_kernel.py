"""A target that checks a hand-written CUDA kernel. From this folder:

cudnn-conformance run --target my_kernel 'activation/sigmoid/forward/*'
cudnn-conformance sweep sigmoid --dtype float32 --target my_kernel
"""

import cupy

ENVIRONMENT = {"cupy": cupy.__version__}  # goes into results files

SOURCE = r"""
extern "C" __global__ void sigmoid(const float* x, float* y, long long n, float alpha, float beta) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i >= n) return;
    // The textbook 1 / (1 + expf(-x)) fails: it gives 0 below -88.7, where expf overflows.
    float small = expf(-fabsf(x[i]));
    float result = alpha * ((x[i] < 0 ? small : 1) / (1 + small));
    y[i] = beta == 0 ? result : result + beta * y[i];
}
"""
THREADS = 256

# RawKernel always compiles with -ftz=true, which would flush subnormal results to 0.
binary, _ = cupy.cuda.compiler.compile_using_nvrtc(SOURCE)
module = cupy.cuda.Module()
module.load(binary)
kernel = module.get_function("sigmoid")


def activation(x, mode, *, coef, nan, alpha, beta, out):
    if mode != "sigmoid" or x.dtype != "float32":
        raise NotImplementedError("only the float32 sigmoid is written")
    source, result = cupy.asarray(x, order="C"), cupy.asarray(out, order="C")
    arguments = source, result, cupy.int64(x.size), cupy.float32(alpha), cupy.float32(beta)
    kernel((x.size // THREADS + 1,), (THREADS,), arguments)
    out[...] = result.get()

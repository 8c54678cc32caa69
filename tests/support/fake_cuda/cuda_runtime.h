// Enough of the CUDA runtime for a reproducer to build with no toolkit. fake.cpp has the rest.
#pragma once
#include <cstddef>

enum cudaError_t { cudaSuccess, cudaErrorIllegalAddress };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum libraryPropertyType { MAJOR_VERSION };
struct cudaDeviceProp { char name[256]; };
using cudaStream_t = struct CUstream_st *;
using cudaGraph_t = struct CUgraph_st *;

extern "C" {
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *, int);
cudaError_t cudaMalloc(void **, size_t);
cudaError_t cudaMemset(void *, int, size_t);
cudaError_t cudaMemcpy(void *, const void *, size_t, cudaMemcpyKind);
cudaError_t cudaDeviceSynchronize();
const char *cudaGetErrorName(cudaError_t);
}

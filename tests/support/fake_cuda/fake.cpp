// A pretend GPU for reproducers. The real cuDNN checks their descriptors, and offers its engines.
//
// In the current folder, a launch saves the program's memory as `found`, and replaces it with the
// file `answer`, if there is one: `answer2` from the second run on. `calls` has what was passed.
// The variable FAULT plants a fault, and DEVICE describes the GPU.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include <cuda_runtime.h>
#include <cudnn.h>

using Descriptor = cudnnBackendDescriptor_t;
static std::vector<std::pair<char *, size_t>> blocks;  // the tensors, and then any workspaces
static std::map<Descriptor, cudnnBackendDescriptorType_t> kinds;
static FILE *calls = fopen("calls", "w");
static int runs;
static const int WORKSPACE = 4096;

static bool has_fault(const char *name) { return getenv("FAULT") && !strcmp(getenv("FAULT"), name); }

static long place_of(const void *pointer) {
  long offset = (const char *)pointer - blocks[0].first;
  return 0 <= offset && offset < (long)blocks[0].second ? offset : -1;
}

static cudnnStatus_t launch() {
  auto [memory, size] = blocks[0];
  fflush(calls);
  if (FILE *found = fopen("found", "wx")) fwrite(memory, 1, size, found), fclose(found);
  FILE *answer = runs ? fopen("answer2", "r") : nullptr;
  if (answer || (answer = fopen("answer", "r"))) {
    if (fread(memory, 1, size, answer) != size) abort();
    fclose(answer);
  }
  if (has_fault("signal")) raise(SIGFPE);
  if (has_fault("workspace")) blocks.back().first[blocks.back().second - 16384] = 0;
  if (has_fault("declined")) return CUDNN_STATUS_NOT_SUPPORTED;
  return has_fault("status") ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}

static Descriptor device() {
  Descriptor made;
  cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
  cudnnBackendSetAttribute(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                           strlen(getenv("DEVICE")), getenv("DEVICE"));
  cudnnBackendFinalize(made);
  return made;
}

extern "C" {
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
  strcpy(properties->name, "a pretend GPU");
  return cudaSuccess;
}
cudaError_t cudaMalloc(void **pointer, size_t size) {
  blocks.emplace_back((char *)(*pointer = aligned_alloc(256, (size + 255) / 256 * 256)), size);
  return cudaSuccess;
}
cudaError_t cudaMemset(void *to, int value, size_t size) {
  return memset(to, value, size), cudaSuccess;
}
cudaError_t cudaMemcpy(void *to, const void *from, size_t size, cudaMemcpyKind) {
  return memcpy(to, from, size), cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() {
  return runs++, has_fault("address") ? cudaErrorIllegalAddress : cudaSuccess;
}
const char *cudaGetErrorName(cudaError_t) { return "cudaErrorIllegalAddress"; }

// The tests compile a program with these in place of cuDNN's functions.
cudnnStatus_t fake_cudnnCreate(cudnnHandle_t *handle) {
  return *handle = nullptr, CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t fake_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, Descriptor *made) {
  cudnnStatus_t status = cudnnBackendCreateDescriptor(kind, made);
  return kinds[*made] = kind, status;
}
cudnnStatus_t fake_cudnnBackendSetAttribute(Descriptor of, cudnnBackendAttributeName_t name,
                                            cudnnBackendAttributeType_t type, int64_t count,
                                            const void *values) {
  fprintf(calls, "%d %d", name, type);
  for (int i = 0; i < count; i++) {
    if (type == CUDNN_TYPE_VOID_PTR) fprintf(calls, " %ld", place_of(((void **)values)[i]));
    else if (type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR) fputs(" 0", calls);
    else if (type == CUDNN_TYPE_INT64) fprintf(calls, " %ld", ((int64_t *)values)[i]);
    else if (type == CUDNN_TYPE_DOUBLE) fprintf(calls, " %.17g", ((double *)values)[i]);
    else if (type == CUDNN_TYPE_FLOAT) fprintf(calls, " %.17g", ((float *)values)[i]);
    else if (type == CUDNN_TYPE_BOOLEAN) fprintf(calls, " %d", ((bool *)values)[i]);
    else fprintf(calls, " %d", ((int *)values)[i]);
  }
  fputs("\n", calls);
  if (type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;
  return cudnnBackendSetAttribute(of, name, type, count, values);
}
cudnnStatus_t fake_cudnnBackendFinalize(Descriptor of) {
  if (kinds[of] == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  static Descriptor gpu = device();
  if (kinds[of] == CUDNN_BACKEND_ENGINE_DESCRIPTOR)
    cudnnBackendSetAttribute(of, CUDNN_ATTR_ENGINE_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &gpu);
  if (kinds[of] == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
    cudnnBackendSetAttribute(of, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                             &gpu);
  return cudnnBackendFinalize(of);
}
cudnnStatus_t fake_cudnnBackendGetAttribute(Descriptor of, cudnnBackendAttributeName_t name,
                                            cudnnBackendAttributeType_t type, int64_t most,
                                            int64_t *count, void *values) {
  if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)
    return *count = 1, *(int64_t *)values = WORKSPACE, CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && has_fault("fft"))
    return *count = 1, *(int *)values = CUDNN_NUMERICAL_NOTE_FFT, CUDNN_STATUS_SUCCESS;
  return cudnnBackendGetAttribute(of, name, type, most, count, values);
}
cudnnStatus_t fake_cudnnBackendExecute(cudnnHandle_t, Descriptor, Descriptor) { return launch(); }

cudnnStatus_t fake_size(size_t *size) { return *size = WORKSPACE, CUDNN_STATUS_SUCCESS; }
cudnnStatus_t fake_launch(const void **pointers, int count) {
  for (int i = 0; i < count && !runs; i++)
    if (place_of(pointers[i]) >= 0) fprintf(calls, "%ld\n", place_of(pointers[i]));
  return launch();
}
}

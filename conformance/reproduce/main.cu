@HEADER@

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

@INCLUDES@
#include <cuda_runtime.h>
#include <cudnn.h>

// ---- Helpers. The call is in main, at the end. ----

@HELPERS@

// ---- The tensors, the inputs, and what the outputs must be. ----

@TENSORS@

void make_inputs() {
@INPUTS@
}

// A witness has an element's number, its exact value, and the lowest and highest that are allowed.
// Returns a digest of the outputs.
uint64_t check_outputs(Report &report) {
  uint64_t digest = 0;
@CHECKS@
  report.find_strays();
  return digest;
}

// ---- The call. ----

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaDeviceProp device;
  CHECK(cudaGetDeviceProperties(&device, 0));
  printf("cuDNN %zu on %s\n", cudnnGetVersion(), device.name);
  cudnnHandle_t handle;
  CHECK(cudnnCreate(&handle));
  make_inputs();
  CHECK(cudaMalloc((void **)&gpu, before.size()));
  for (int number : {SIGSEGV, SIGFPE, SIGBUS}) signal(number, on_signal);

@SETUP@

  Report report;
@RUNS@
  if (report.wrong || report.faults) finish(FAIL, "see above");
  if (!report.compared) finish(NO_VERDICT, "the call ran, but no value could be compared");
  finish(PASS, "the compared elements are right, and the other checks found nothing");
}

// Stands in for CUDA's driver and runtime. It tells its version, which STAND_IN_DRIVER may set, and
// ends the process at any call that would start CUDA or wait for the device. STAND_IN_CONTEXTS
// lists which of its three GPUs have a context, and without it CUDA is not initialised.

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdio>
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming, concurrency-mt-unsafe)
#pragma GCC visibility push(default)
extern "C" {

// A version of 0 makes it the toolkit's stub.
CUresult cuDriverGetVersion(int* driverVersion) {
  const char* given = std::getenv("STAND_IN_DRIVER");
  *driverVersion = given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : 13020;
  return *driverVersion != 0 ? CUDA_SUCCESS : CUDA_ERROR_STUB_LIBRARY;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 3;
  return std::getenv("STAND_IN_CONTEXTS") != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned* flags, int* active) {
  const char* contexts = std::getenv("STAND_IN_CONTEXTS");
  *flags = 0;
  *active = contexts != nullptr && std::strchr(contexts, '0' + dev) != nullptr ? 1 : 0;
  return CUDA_SUCCESS;
}

// CUDA's order is not NVML's.
CUresult cuDeviceGetPCIBusId(char* pciBusId, int len, CUdevice dev) {
  std::snprintf(pciBusId, len, "0000:%02d:00.0", ((dev + 1) % 3) + 1);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int len, CUdevice /*dev*/) {
  std::snprintf(name, len, "NVIDIA A100-SXM4-80GB");
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned /*Flags*/) { std::abort(); }
CUresult cuCtxSynchronize() { std::abort(); }
CUresult cuStreamSynchronize(CUstream /*hStream*/) { std::abort(); }
CUresult cuEventSynchronize(CUevent /*hEvent*/) { std::abort(); }
int cudaDeviceSynchronize() { std::abort(); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, concurrency-mt-unsafe)

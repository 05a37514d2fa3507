// Stands in for CUDA's driver and runtime. It tells its version, which STAND_IN_DRIVER may set, and
// ends the process at any call that would start CUDA or wait for the device.

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming, concurrency-mt-unsafe)
#pragma GCC visibility push(default)
extern "C" {

// A version of 0 makes it the toolkit's stub.
CUresult cuDriverGetVersion(int* driverVersion) {
  const char* given = std::getenv("STAND_IN_DRIVER");
  *driverVersion = given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : 13020;
  return *driverVersion != 0 ? CUDA_SUCCESS : CUDA_ERROR_STUB_LIBRARY;
}

CUresult cuInit(unsigned /*Flags*/) { std::abort(); }
CUresult cuCtxSynchronize() { std::abort(); }
CUresult cuStreamSynchronize(CUstream /*hStream*/) { std::abort(); }
CUresult cuEventSynchronize(CUevent /*hEvent*/) { std::abort(); }
int cudaDeviceSynchronize() { std::abort(); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, concurrency-mt-unsafe)

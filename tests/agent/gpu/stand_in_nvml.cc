// Stands in for NVML. It knows the GPUs of stand_in_cuda.cc, and the one at bus 2 is hot and has no
// power sensor. STAND_IN_NVML may be "fail" or "hang", for what its start does.

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace {

constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;
constexpr int kDriverNotLoaded = 9;

struct Gpu {
  std::string_view bus_id;
  bool is_hot;
};
constinit Gpu gpus[] = {{"0000:01:00.0", false}, {"0000:02:00.0", true}, {"0000:03:00.0", false}};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, concurrency-mt-unsafe)
#pragma GCC visibility push(default)
extern "C" {

const char* nvmlErrorString(int /*result*/) { return "Driver Not Loaded"; }

int nvmlInit_v2() {
  const char* given = std::getenv("STAND_IN_NVML");
  const std::string_view fault = given != nullptr ? given : "";
  while (fault == "hang") pause();
  return fault == "fail" ? kDriverNotLoaded : 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, Gpu** found) {
  for (Gpu& gpu : gpus) {
    *found = &gpu;
    if (gpu.bus_id == bus_id) return 0;
  }
  return kNotFound;
}

int nvmlDeviceGetUtilizationRates(Gpu* /*gpu*/, unsigned* gpu_and_memory) {
  gpu_and_memory[0] = 97;
  gpu_and_memory[1] = 40;
  return 0;
}

int nvmlDeviceGetClockInfo(Gpu* gpu, int type, unsigned* mhz) {
  const unsigned by_type[] = {1, gpu->is_hot ? 990U : 1980U, 2619};
  *mhz = by_type[type];
  return 0;
}

int nvmlDeviceGetPowerUsage(Gpu* gpu, unsigned* milliwatts) {
  *milliwatts = 350'500;
  return gpu->is_hot ? kNotSupported : 0;
}

int nvmlDeviceGetEnforcedPowerLimit(Gpu* /*gpu*/, unsigned* milliwatts) {
  *milliwatts = 700'000;
  return 0;
}

int nvmlDeviceGetTemperature(Gpu* gpu, int /*sensor*/, unsigned* celsius) {
  *celsius = gpu->is_hot ? 91 : 55;
  return 0;
}

int nvmlDeviceGetMemoryInfo(Gpu* /*gpu*/, uint64_t* total_free_used) {
  total_free_used[0] = 80'000'000'000;
  total_free_used[1] = 20'000'000'000;
  total_free_used[2] = 60'000'000'000;
  return 0;
}

// Older drivers have only this name for it. The reason 1 is that the GPU is idle.
int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu* gpu, uint64_t* reasons) {
  *reasons = gpu->is_hot ? 0x20 : 1;
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, concurrency-mt-unsafe)

#include "agent/sources/nvml/devices.h"

#include <cuda.h>
#include <dlfcn.h>

#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "trace/model/gpu.h"

namespace profctl::agent::nvml {
namespace {

constexpr int kOpenFlags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;

// These are from nvml.h, which comes with neither the driver nor CUPTI.
using Handle = void*;
constexpr int kSuccess = 0;
constexpr int kSmClock = 1;
constexpr int kMemoryClock = 2;
constexpr int kDieSensor = 0;
struct Utilization {
  unsigned gpu;
  unsigned memory;
};
struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

template <typename Function>
void Bind(void* library, const char* name, Function*& function) {
  if (function == nullptr) function = reinterpret_cast<Function*>(dlsym(library, name));
}

// Any but the first three may be missing.
struct Nvml {
  absl::Status Check(int result, std::string_view call) const {
    if (result == kSuccess) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat(call, " failed: ", error_text(result)));
  }

  const char* (*error_text)(int) = nullptr;
  int (*init)() = nullptr;
  int (*find)(const char*, Handle*) = nullptr;
  int (*utilization)(Handle, Utilization*) = nullptr;
  int (*clock)(Handle, int, unsigned*) = nullptr;
  int (*power)(Handle, unsigned*) = nullptr;
  int (*power_limit)(Handle, unsigned*) = nullptr;
  int (*temperature)(Handle, int, unsigned*) = nullptr;
  int (*memory)(Handle, Memory*) = nullptr;
  int (*throttle_reasons)(Handle, uint64_t*) = nullptr;
};

// NVML is never shut down, because starting it again takes the driver's locks for long.
absl::StatusOr<Nvml> LoadNvml() {
  void* library = dlopen("libnvidia-ml.so.1", kOpenFlags);
  if (library == nullptr) return absl::NotFoundError("cannot load libnvidia-ml.so.1");
  Nvml nvml;
  Bind(library, "nvmlErrorString", nvml.error_text);
  Bind(library, "nvmlInit_v2", nvml.init);
  Bind(library, "nvmlDeviceGetHandleByPciBusId_v2", nvml.find);
  Bind(library, "nvmlDeviceGetUtilizationRates", nvml.utilization);
  Bind(library, "nvmlDeviceGetClockInfo", nvml.clock);
  Bind(library, "nvmlDeviceGetPowerUsage", nvml.power);
  Bind(library, "nvmlDeviceGetEnforcedPowerLimit", nvml.power_limit);
  Bind(library, "nvmlDeviceGetTemperature", nvml.temperature);
  Bind(library, "nvmlDeviceGetMemoryInfo", nvml.memory);
  Bind(library, "nvmlDeviceGetCurrentClocksEventReasons", nvml.throttle_reasons);
  Bind(library, "nvmlDeviceGetCurrentClocksThrottleReasons",
       nvml.throttle_reasons);  // Its old name.
  if (nvml.error_text == nullptr || nvml.init == nullptr || nvml.find == nullptr) {
    return absl::NotFoundError("libnvidia-ml.so.1 lacks NVML's functions");
  }
  RETURN_IF_ERROR(nvml.Check(nvml.init(), "nvmlInit"));
  return nvml;
}

// A failure may pass, as when memory or descriptors had run out. Trying takes the driver's locks.
absl::StatusOr<Nvml> LoadedNvml() {
  constexpr int64_t kReloadNs = 10'000'000'000;
  static absl::NoDestructor<absl::StatusOr<Nvml>> loaded;
  static constinit int64_t reload_ns = 0;
  if (!loaded->ok() && MonotonicNs() >= reload_ns) {
    *loaded = LoadNvml();
    reload_ns = MonotonicNs() + kReloadNs;
  }
  return *loaded;
}

}  // namespace

std::vector<Device> DevicesInUse(const std::string& driver) {
  static constinit void* library = nullptr;
  // The second name finds a driver whose file has been replaced since it was loaded.
  for (const char* name : {driver.c_str(), "libcuda.so.1"}) {
    if (library == nullptr) library = dlopen(name, kOpenFlags | RTLD_NOLOAD);
  }
  if (library == nullptr) return {};
  static constinit decltype(cuDeviceGetCount)* get_count = nullptr;
  static constinit decltype(cuDeviceGet)* get_device = nullptr;
  static constinit decltype(cuDevicePrimaryCtxGetState)* get_state = nullptr;
  static constinit decltype(cuDeviceGetPCIBusId)* get_bus_id = nullptr;
  static constinit decltype(cuDeviceGetName)* get_name = nullptr;
  Bind(library, "cuDeviceGetName", get_name);
  Bind(library, "cuDeviceGetCount", get_count);
  Bind(library, "cuDeviceGet", get_device);
  Bind(library, "cuDevicePrimaryCtxGetState", get_state);
  Bind(library, "cuDeviceGetPCIBusId", get_bus_id);
  int count = 0;
  // The count fails until the job has initialised CUDA.
  if (get_count == nullptr || get_device == nullptr || get_state == nullptr ||
      get_bus_id == nullptr || get_count(&count) != CUDA_SUCCESS) {
    return {};
  }
  std::vector<Device> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    unsigned flags = 0;
    int active = 0;
    if (get_device(&device, ordinal) != CUDA_SUCCESS ||
        get_state(device, &flags, &active) != CUDA_SUCCESS || active == 0) {
      continue;
    }
    char bus_id[32] = "";
    get_bus_id(bus_id, sizeof bus_id - 1, device);  // If it fails, NVML finds no such GPU.
    char model[256] = "";
    if (get_name != nullptr) get_name(model, sizeof model - 1, device);
    devices.push_back({ordinal, bus_id, model});
  }
  return devices;
}

absl::Status ReadDevice(const Device& device, std::vector<Reading>& readings) {
  ASSIGN_OR_RETURN(const Nvml nvml, LoadedNvml());
  Handle handle = nullptr;
  RETURN_IF_ERROR(nvml.Check(nvml.find(device.bus_id.c_str(), &handle),
                             absl::StrCat("finding GPU ", device.ordinal, " in NVML")));
  const auto read = [handle](auto* function, auto... args) {
    return function != nullptr && function(handle, args...) == kSuccess;
  };
  const size_t before = readings.size();
  const auto add = [&](std::string_view suffix, auto value) {
    readings.push_back(
        {MonotonicNs(), absl::StrCat("gpu", device.ordinal, suffix), static_cast<double>(value)});
  };
  constexpr double kMilliwattsPerWatt = 1000;
  unsigned value = 0;
  if (Utilization use{}; read(nvml.utilization, &use)) add(" utilization_percent", use.gpu);
  if (read(nvml.clock, kSmClock, &value)) add(" sm_clock_mhz", value);
  if (read(nvml.clock, kMemoryClock, &value)) add(" memory_clock_mhz", value);
  if (read(nvml.power, &value)) add(" power_w", value / kMilliwattsPerWatt);
  if (read(nvml.power_limit, &value)) add(" power_limit_w", value / kMilliwattsPerWatt);
  if (read(nvml.temperature, kDieSensor, &value)) add(" temperature_c", value);
  if (Memory memory{}; read(nvml.memory, &memory)) add(" memory_used_bytes", memory.used);
  if (uint64_t reasons = 0; read(nvml.throttle_reasons, &reasons)) {
    add(trace::kThrottleCounterSuffix, reasons);
  }
  if (readings.size() > before) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("NVML can read nothing of GPU ", device.ordinal));
}

}  // namespace profctl::agent::nvml

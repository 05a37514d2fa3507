// Asks CUDA's driver which GPUs the process uses, and NVML how they are doing. Both are loaded at
// run time, and neither call initialises CUDA. Either may block, on the dynamic loader's lock or on
// a driver that hangs. Only one thread may call them.

#ifndef PROFCTL_AGENT_SOURCES_NVML_DEVICES_H_
#define PROFCTL_AGENT_SOURCES_NVML_DEVICES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace profctl::agent::nvml {

struct Device {
  int ordinal = 0;     // Its number in this process.
  std::string bus_id;  // NVML numbers GPUs differently, and finds it by this.
  std::string model;
};

// Returns the GPUs on which the process has a primary context, which is the one that CUDA's runtime
// uses. `driver` is the path of the libcuda that the process has loaded.
std::vector<Device> DevicesInUse(const std::string& driver);

struct Reading {
  int64_t time_ns = 0;  // On MonotonicNs.
  std::string name;
  double value = 0;
};

// Appends the readings that the GPU supports. It is an error if there are none.
absl::Status ReadDevice(const Device& device, std::vector<Reading>& readings);

}  // namespace profctl::agent::nvml

#endif  // PROFCTL_AGENT_SOURCES_NVML_DEVICES_H_

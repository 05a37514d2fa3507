// Sums up a worker's GPU counters: use, clocks, power, temperature, memory and throttling.

#ifndef PROFCTL_ANALYSIS_SUMMARY_GPU_READINGS_H_
#define PROFCTL_ANALYSIS_SUMMARY_GPU_READINGS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "trace/model/event.h"

namespace profctl::analysis {

struct GpuCounterSummary {
  uint64_t count = 0;
  double mean = 0;
  double min = 0;
  double max = 0;
};

struct GpuReadings {
  std::map<std::string, GpuCounterSummary, std::less<>> counters;  // By names like "power_w".
  uint64_t throttle_readings = 0;
  uint64_t throttled = 0;         // Those of them with a reason that slows a busy GPU.
  uint64_t throttle_reasons = 0;  // Every such reason that was seen.
};

// Adds a Kind::kGpuCounter to `by_device`. One with a name or value of another form is ignored.
void AddGpuReading(std::string_view name, const trace::Event& event,
                   std::map<uint32_t, GpuReadings>& by_device);

// Such as "power cap, thermal".
std::string DescribeThrottling(uint64_t reasons);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_GPU_READINGS_H_

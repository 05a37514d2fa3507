#include "analysis/summary/gpu_readings.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "trace/model/gpu.h"

namespace profctl::analysis {
namespace {

// A worker may claim any number of GPUs and counters, and any value.
constexpr uint32_t kMaxReadDevices = 256;
constexpr size_t kMaxDeviceCounters = 32;
constexpr size_t kMaxCounterNameBytes = 64;
constexpr double kMaxReading = 1e18;

constexpr std::pair<uint64_t, std::string_view> kThrottleWords[] = {{0x4, "power cap"},
                                                                    {0x8, "hardware slowdown"},
                                                                    {0x20 | 0x40, "thermal"},
                                                                    {0x80, "power brake"}};

}  // namespace

void AddGpuReading(std::string_view name, const trace::Event& event,
                   std::map<uint32_t, GpuReadings>& by_device) {
  const std::optional<double> value = event.args.Find<double>(trace::kValueArg);
  const bool is_reading = value && *value >= 0 && *value <= kMaxReading;
  if (!is_reading || name.size() > kMaxCounterNameBytes || !absl::ConsumePrefix(&name, "gpu")) {
    return;
  }
  const size_t space = name.find(' ');
  uint32_t device = 0;
  if (space == name.npos || !absl::SimpleAtoi(name.substr(0, space), &device) ||
      device >= kMaxReadDevices) {
    return;
  }
  GpuReadings& readings = by_device[device];
  if (name.substr(space) == trace::kThrottleCounterSuffix) {
    const uint64_t reasons = static_cast<uint64_t>(*value) & trace::kSlowingThrottleReasons;
    ++readings.throttle_readings;
    readings.throttled += reasons != 0 ? 1 : 0;
    readings.throttle_reasons |= reasons;
    return;
  }
  name.remove_prefix(space + 1);
  if (readings.counters.size() >= kMaxDeviceCounters && !readings.counters.contains(name)) return;
  GpuCounterSummary& counter = readings.counters[std::string(name)];
  counter.min = counter.count == 0 ? *value : std::min(counter.min, *value);
  counter.max = std::max(counter.max, *value);
  counter.mean += (*value - counter.mean) / static_cast<double>(++counter.count);
}

std::string DescribeThrottling(uint64_t reasons) {
  std::string text;
  for (const auto& [bits, words] : kThrottleWords) {
    if ((reasons & bits) != 0) absl::StrAppend(&text, text.empty() ? "" : ", ", words);
  }
  return text;
}

}  // namespace profctl::analysis

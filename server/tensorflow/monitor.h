// Answers TensorFlow's Monitor call from the step counters, so it records nothing and needs no
// slot. Thread-safe.

#ifndef PROFCTL_SERVER_TENSORFLOW_MONITOR_H_
#define PROFCTL_SERVER_TENSORFLOW_MONITOR_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "agent/record/clock.h"

namespace profctl::server {

// Watches for `duration_ms`, and returns a few lines of text. Fails with InvalidArgument past a
// minute, and with ResourceExhausted while too many others watch.
absl::StatusOr<std::string> MonitorSteps(const agent::Clock& clock, uint64_t duration_ms,
                                         bool timestamp, const std::function<bool()>& cancelled);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_TENSORFLOW_MONITOR_H_

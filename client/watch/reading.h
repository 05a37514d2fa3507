// One worker's state at the last poll, and the values that are derived from it.

#ifndef PROFCTL_CLIENT_WATCH_READING_H_
#define PROFCTL_CLIENT_WATCH_READING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "rpc/address.h"
#include "trace/model/capture_info.h"

namespace profctl::client::watch {

// The most step times that a worker keeps.
inline constexpr uint32_t kMaxRecentSteps = 1024;
// The usual step time is the median of at most kUsualSteps, and of at least kWarmUpSteps.
inline constexpr uint32_t kUsualSteps = 32;
inline constexpr uint32_t kWarmUpSteps = 5;

// Times are on the watcher's clock.
struct Reading {
  // A worker that has stopped answering keeps its last answer, under another status.
  trace::WorkerInfo info;
  uint64_t instance_id = 0;
  // The answer was read between these two. Both are 0 if there has been none.
  int64_t asked_ns = 0;
  int64_t heard_ns = 0;
  int64_t silent_ns = 0;  // How long an answer has been due.
  rpc::Address address;
  std::string slurm_job;
  bool out_of_descriptors = false;  // An attempt to reach it ran out of descriptors.

  bool answering() const { return info.status == trace::WorkerStatus::kOk; }
};

using Readings = std::span<const Reading* const>;

// Returns the usual time for the step that follows `earlier_ns`, which are oldest first.
std::optional<int64_t> UsualStepNs(std::span<const int64_t> earlier_ns);

// Returns the time since the worker last entered or left a step or a collective, or nothing if it
// never has.
std::optional<int64_t> IdleNs(const trace::WorkerInfo& worker);

// Clamps a time that a worker reported, so that sums of a few thousand cannot overflow.
int64_t Bounded(int64_t ns);

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_READING_H_

// A snapshot's threads, grouped across workers where their states and stacks are the same.

#ifndef PROFCTL_ANALYSIS_HANG_STACK_GROUPS_H_
#define PROFCTL_ANALYSIS_HANG_STACK_GROUPS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "analysis/verdict.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

struct StackGroup {
  enum class Role : uint8_t {
    kCulprit,  // The primary thread of a worker that a hang blames.
    kLeading,  // The primary thread of any other worker.
    kBusy,     // It runs, or is inside a span.
    kIdle,
  };
  struct Thread {
    size_t worker;  // Indices into CaptureInfo::workers and WorkerInfo::threads.
    size_t thread;
  };

  Role role = Role::kIdle;
  std::vector<Thread> threads;

  const trace::ThreadState& first(const trace::CaptureInfo& info) const {
    return info.workers[threads[0].worker].threads[threads[0].thread];
  }
};
inline constexpr std::string_view kStackRoleNames[] = {"culprit", "leading", "busy", "idle"};

// The groups are sorted by role, and then the smallest first.
std::vector<StackGroup> GroupStacks(const trace::CaptureInfo& info, const Verdict& verdict);

// "ranks 0-3, 8 threads `pool`: blocked in `futex`, inside step 7 > load_batch"
std::string DescribeStackGroup(const trace::CaptureInfo& info, const StackGroup& group);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_STACK_GROUPS_H_

#include "agent/threads/running_copier.h"

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>
#include <utility>

#include "agent/os/perf_access.h"
#include "agent/unwind/perf_stack.h"

namespace profctl::agent {
namespace {

constexpr int64_t kDelayNs = 100'000;                            // In the thread's CPU time.
constexpr size_t kRingBytes = std::bit_ceil(kMaxPerfCopyBytes);  // For one sample.
constexpr size_t kMaxRings = 64;

}  // namespace

bool RunningCopier::Ask(uint32_t tid) {
  if (!max_rings_) {
    const absl::StatusOr<PerfAccess> access = TryPerfEvents(kPageBytes);
    max_rings_ =
        access.ok() ? std::min(access->lockable_bytes / PerfRing::Cost(kRingBytes), kMaxRings) : 0;
  }
  if (rings_.size() < *max_rings_ && !rings_.contains(tid)) {
    const auto open = [&] {
      return PerfRing::Open(SamplingEvent(kDelayNs, in_kernel_, kMaxPerfCopyBytes), tid,
                            kRingBytes);
    };
    absl::StatusOr<PerfRing> ring = open();
    if (absl::IsPermissionDenied(ring.status()) && std::exchange(in_kernel_, false)) ring = open();
    if (ring.ok()) rings_.emplace(tid, *std::move(ring));
  }
  return *max_rings_ != 0;
}

void RunningCopier::Forget(uint32_t tid) { rings_.erase(tid); }

void RunningCopier::Take(Visitor visit) {
  for (auto next = rings_.begin(); next != rings_.end();) {
    const uint32_t tid = next->first;
    std::string sample;
    (next++)->second.Read([&](const perf_event_header& header, std::string_view body) {
      if (header.type == PERF_RECORD_SAMPLE) sample = body;
    });
    std::string_view body = sample;
    TakeField(body);  // The time.
    const StackCopy stack = ParseStack(body);
    if (stack.bytes.empty()) continue;
    Forget(tid);
    visit(tid, stack);
  }
}

}  // namespace profctl::agent

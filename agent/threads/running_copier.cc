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

constexpr int64_t kDelayNs = 100'000;  // In the thread's CPU time.
// A thread that uses this much CPU time and gives no copy is probably inside the kernel.
constexpr int64_t kBothMethodsAfterNs = 20'000'000;
constexpr size_t kRingBytes = std::bit_ceil(kMaxPerfCopyBytes);  // For one sample.
// A ring is taken for the whole wait, and a slot only from the signal until the next Take.
constexpr size_t kMaxRings = 64;
constexpr size_t kSlots = 64;

}  // namespace

RunningCopier::~RunningCopier() {
  requests_.clear();
  if (signal_) ReleaseCopySignal(CopyPurpose::kSnapshot);
}

void RunningCopier::Ask(uint32_t tid, const ThreadStatus& status) {
  const int64_t cpu_ns = ReadThreadCpuNs(tid).value_or(0);
  const auto [entry, added] = requests_.try_emplace(tid);
  Request& request = entry->second;
  if (added) request.cpu_ns = cpu_ns;
  if (cpu_ns - request.cpu_ns > kBothMethodsAfterNs) {
    StartTimer(tid, status, request);
    StartPerfEvent(tid, request);
  } else if (python_.Has(tid)) {
    // Only a signal handler can read Python frames at the same instant as the native ones.
    if (!StartTimer(tid, status, request)) StartPerfEvent(tid, request);
  } else if (!request.timer.running() && !StartPerfEvent(tid, request)) {
    StartTimer(tid, status, request);
  }
}

void RunningCopier::Forget(uint32_t tid) {
  const auto found = requests_.find(tid);
  if (found == requests_.end()) return;
  if (spare_rings_ && found->second.ring.bytes() != 0) ++*spare_rings_;
  requests_.erase(found);
}

void RunningCopier::Take(Visitor visit) {
  if (signal_copier_ != nullptr) {
    const uint64_t lost = signal_copier_->Take([&](const SignalCopier::Copy& copy) {
      if (!requests_.contains(copy.tid)) return;
      Forget(copy.tid);
      visit(copy.tid, copy.stack, &copy);
    });
    if (lost != 0) {
      for (auto& [tid, request] : requests_) request.timer.Stop();  // Ask starts them anew.
    }
  }
  for (auto next = requests_.begin(); next != requests_.end();) {
    const uint32_t tid = next->first;
    std::string sample;
    (next++)->second.ring.Read([&](const perf_event_header& header, std::string_view body) {
      if (header.type == PERF_RECORD_SAMPLE) sample = body;
    });
    std::string_view body = sample;
    TakeField(body);  // The time.
    const StackCopy stack = ParseStack(body);
    if (stack.bytes.empty()) continue;
    Forget(tid);
    visit(tid, stack, nullptr);
  }
}

bool RunningCopier::StartPerfEvent(uint32_t tid, Request& request) {
  if (request.ring.bytes() != 0) return true;
  if (!spare_rings_) {
    const absl::StatusOr<PerfAccess> access = TryPerfEvents(kPageBytes);
    spare_rings_ =
        access.ok() ? std::min(access->lockable_bytes / PerfRing::Cost(kRingBytes), kMaxRings) : 0;
  }
  if (*spare_rings_ == 0) return false;
  const auto open = [&] {
    return PerfRing::Open(SamplingEvent(kDelayNs, in_kernel_, kMaxPerfCopyBytes), tid, kRingBytes);
  };
  absl::StatusOr<PerfRing> ring = open();
  if (absl::IsPermissionDenied(ring.status()) && std::exchange(in_kernel_, false)) ring = open();
  if (!ring.ok()) return false;
  request.ring = *std::move(ring);
  --*spare_rings_;
  return true;
}

bool RunningCopier::StartTimer(uint32_t tid, const ThreadStatus& status, Request& request) {
  if (request.timer.running()) return true;
  if (!signal_) {
    signal_copier_ = SignalCopier::Start(
        kSlots * SignalCopier::kSlotBytes, CopyPurpose::kSnapshot,
        [this](uint32_t own, char* out, size_t room) { return python_.Write(own, out, room); });
    signal_ = signal_copier_ != nullptr ? ClaimCopySignal(CopyPurpose::kSnapshot) : 0;
  }
  // A thread that blocks the signal might receive it with sigwait, or in a ppoll that it would
  // interrupt.
  return *signal_ != 0 && ((status.blocked_signals >> (*signal_ - 1)) & 1) == 0 &&
         request.timer.Start(tid, *signal_, kDelayNs, /*repeats=*/false);
}

}  // namespace profctl::agent

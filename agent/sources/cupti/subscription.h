// CUPTI, claimed and switched on for as long as this object lives. It never synchronises a device,
// and never calls cuptiFinalize, which is not safe while the job's threads use CUDA. Any call here
// may block. Not thread-safe, and a process has one at a time.

#ifndef PROFCTL_AGENT_SOURCES_CUPTI_SUBSCRIPTION_H_
#define PROFCTL_AGENT_SOURCES_CUPTI_SUBSCRIPTION_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "agent/sources/cupti/buffers.h"
#include "agent/sources/cupti/library.h"

namespace profctl::agent::cupti {

// The refusal for a process in which another profiler traces.
absl::Status AnotherIsTracing();

class Subscription {
 public:
  explicit Subscription(const Library& library) : library_(library) {}
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  // Undoes as much as Start did.
  ~Subscription();

  // Refuses if another profiler is tracing, or may be. `torch_is_idle` says that PyTorch's has run
  // and is known to have stopped.
  absl::Status Start(size_t buffer_bytes, bool torch_is_idle);

  // Whether another profiler has reconfigured CUPTI since Start. The buffers then go to that
  // profiler.
  bool TakenOver();

  // Switches tracing off, and has CUPTI give back every buffer, with unfinished records too.
  // Returns false if a call failed. It does not allocate.
  bool Stop();

  // How far CUPTI's times are ahead of MonotonicNs.
  int64_t clock_offset_ns() const { return clock_offset_ns_; }

 private:
  absl::Status Claim(bool torch_is_idle);
  bool HasForeignClock() const;
  bool AsksOurClock() const;
  void SilenceNoisyCalls() const;

  const Library& library_;
  Buffers& buffers_ = Buffers::Get();
  std::optional<CUpti_SubscriberHandle> subscriber_;
  std::optional<CUpti_ActivityThreadIdType> earlier_thread_ids_;
  std::vector<CUpti_ActivityKind> enabled_;
  int64_t clock_offset_ns_ = 0;
  bool asked_our_clock_ = false;
  bool taken_over_ = false;
};

}  // namespace profctl::agent::cupti

#endif  // PROFCTL_AGENT_SOURCES_CUPTI_SUBSCRIPTION_H_

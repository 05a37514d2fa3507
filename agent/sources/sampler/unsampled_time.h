// Accounts for the CPU time of a thread while nothing samples it: before it is found, or while
// there is no room for it. Reading its clock does not disturb the thread.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_UNSAMPLED_TIME_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_UNSAMPLED_TIME_H_

#include <cstdint>
#include <utility>

#include "agent/os/job_threads.h"
#include "agent/sources/source.h"

namespace profctl::agent {

class UnsampledTime {
 public:
  UnsampledTime(const JobThreads::Arrival& thread, int64_t period_ns);

  // Whether the thread has run since the last call.
  bool Poll();

  // The CPU time that Poll has seen and that is not yet accounted for.
  int64_t ns() const { return seen_ns_ - settled_ns_; }

  // These two account for the whole sampling periods in ns(). The first is for a thread that is
  // sampled from now on, and the second for one that cannot be.
  void AddWithoutStacks(SourceSink& sink);
  void CountAsDropped(SourceSink& sink) { sink.CountDropped(TakeSamples()); }

  // Returns ns(), for a sample that accounts for all of it.
  int64_t TakeAll() { return seen_ns_ - std::exchange(settled_ns_, seen_ns_); }

  // Discards the time so far, because it was sampled.
  void Restart();

 private:
  int64_t TakeSamples();

  uint32_t tid_;
  int64_t period_ns_;
  int64_t settled_ns_ = 0;
  int64_t seen_ns_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_UNSAMPLED_TIME_H_

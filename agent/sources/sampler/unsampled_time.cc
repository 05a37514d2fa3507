#include "agent/sources/sampler/unsampled_time.h"

#include <algorithm>
#include <utility>

#include "agent/sources/sampler/sample_writer.h"
#include "base/system_clock.h"

namespace profctl::agent {

UnsampledTime::UnsampledTime(const JobThreads::Arrival& thread, int64_t period_ns)
    : tid_(thread.tid), period_ns_(period_ns) {
  if (!thread.is_new) Restart();
}

bool UnsampledTime::Poll() {
  const int64_t cpu_ns = std::max(ReadThreadCpuNs(tid_).value_or(0), seen_ns_);
  return std::exchange(seen_ns_, cpu_ns) != cpu_ns;
}

void UnsampledTime::AddWithoutStacks(SourceSink& sink) {
  const Sample sample{tid_, MonotonicNs(), period_ns_};
  for (int64_t count = TakeSamples(); count > 0; --count) SampleWriter::AddNamed(sample, {}, sink);
}

void UnsampledTime::Restart() {
  Poll();
  settled_ns_ = seen_ns_;
}

int64_t UnsampledTime::TakeSamples() {
  const int64_t count = (seen_ns_ - settled_ns_) / period_ns_;
  settled_ns_ += count * period_ns_;
  return count;
}

}  // namespace profctl::agent

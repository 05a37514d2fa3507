#include "analysis/advice/host_use.h"

#include "analysis/model/places.h"

namespace profctl::analysis {

std::vector<NamedSpan> SpansOf(const JobModel& model, size_t row, Use use) {
  const WorkerRecords& worker = model.worker(row);
  // A collection on any thread holds the GIL, and so stops the steps' thread too.
  if (use == Use::kCollection) return worker.collections;
  std::vector<NamedSpan> spans = use == Use::kData         ? worker.data
                                 : use == Use::kCheckpoint ? worker.checkpoints
                                                           : worker.preemptions;
  std::erase_if(spans, [&worker](const NamedSpan& span) { return !worker.TakesSteps(span.tid); });
  return spans;
}

HostUse::HostUse(const JobModel& model, size_t row) : model_(model), row_(row) {
  std::vector<Interval> parts;
  for (size_t use = 0; use < up_to_.size(); ++use) {
    for (const NamedSpan& span : SpansOf(model, row, static_cast<Use>(use))) {
      parts.push_back({span.start_ns, span.end_ns});
    }
    up_to_[use] = Intervals(parts);
  }
}

std::vector<HostUse> UsesOfHosts(const JobModel& model) {
  std::vector<HostUse> hosts;
  hosts.reserve(model.rows.size());
  for (size_t row = 0; row < model.rows.size(); ++row) hosts.emplace_back(model, row);
  return hosts;
}

int64_t HostUse::Within(int64_t from_ns, int64_t to_ns, Use use) const {
  const auto index = static_cast<size_t>(use);
  return (use == Use::kOther ? to_ns - from_ns : up_to_[index].Within(from_ns, to_ns)) -
         (index > 0 ? up_to_[index - 1].Within(from_ns, to_ns) : 0);
}

int64_t HostUse::In(const Piece& piece, Use use) const {
  const auto [start_ns, end_ns] = model_.TimeOf(piece);
  return Within(start_ns, end_ns, use);
}

std::vector<WallSample> HostUse::Samples(const Piece& piece, Use use) const {
  std::vector<WallSample> samples;
  for (const WallSample& sample : SamplesIn(model_, row_, model_.TimeOf(piece))) {
    if (Within(sample.time_ns - 1, sample.time_ns, use) > 0) samples.push_back(sample);
  }
  return samples;
}

}  // namespace profctl::analysis

#include "analysis/advice/host_use.h"

namespace profctl::analysis {

std::vector<NamedSpan> SpansOf(const JobModel& model, size_t row, Use use) {
  const WorkerRecords& worker = model.worker(row);
  // A collection on any thread holds the GIL, and so stops the steps' thread too.
  if (use == Use::kCollection) return worker.collections;
  std::vector<NamedSpan> spans = use == Use::kData ? worker.data : worker.checkpoints;
  std::erase_if(spans, [&worker](const NamedSpan& span) { return !worker.TakesSteps(span.tid); });
  return spans;
}

HostUse::HostUse(const JobModel& model, size_t row) : model_(model) {
  std::vector<Interval> parts;
  for (size_t use = 0; use < up_to_.size(); ++use) {
    for (const NamedSpan& span : SpansOf(model, row, static_cast<Use>(use))) {
      parts.push_back({span.start_ns, span.end_ns});
    }
    up_to_[use] = Intervals(parts);
  }
}

int64_t HostUse::In(const Piece& piece, Use use) const {
  const auto [start_ns, end_ns] = model_.TimeOf(piece);
  const auto index = static_cast<size_t>(use);
  return (use == Use::kOther ? piece.ns : up_to_[index].Within(start_ns, end_ns)) -
         (index > 0 ? up_to_[index - 1].Within(start_ns, end_ns) : 0);
}

}  // namespace profctl::analysis

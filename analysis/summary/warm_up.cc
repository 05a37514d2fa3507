#include "analysis/summary/warm_up.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <utility>
#include <vector>

#include "base/status_macros.h"

namespace profctl::analysis {

absl::Status SkipSteps(uint32_t count, trace::CaptureReader& reader) {
  if (count == 0) return absl::OkStatus();
  // The starts and ends of each worker's first `count` + 1 steps, with the latest on top.
  std::vector<std::priority_queue<std::pair<int64_t, int64_t>>> first(reader.info().workers.size());
  RETURN_IF_ERROR(reader.Read({}, [&](const trace::EventBatch& batch) {
    auto& steps = first[batch.worker];
    for (const trace::Event& event : batch.events) {
      if (batch.names[event.name].kind != trace::Kind::kStep || event.cut()) continue;
      steps.emplace(event.start_ns, event.end_ns);
      if (steps.size() - 1 > count) steps.pop();
    }
    return absl::OkStatus();
  }));
  std::optional<int64_t> earliest_ns;
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].empty()) continue;
    const auto [start_ns, end_ns] = first[i].top();
    const int64_t from_ns = first[i].size() > count ? start_ns : end_ns;
    reader.StartAt(i, from_ns);
    earliest_ns = std::min(from_ns, earliest_ns.value_or(from_ns));
  }
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].empty() && earliest_ns) reader.StartAt(i, *earliest_ns);
  }
  return absl::OkStatus();
}

}  // namespace profctl::analysis

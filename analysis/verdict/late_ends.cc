#include "analysis/verdict/late_ends.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace profctl::analysis {

void TrimLateEnds(const StepGrid& grid, Milestones& milestones) {
  struct Edges {
    int64_t last_start_ns = 0;
    int64_t first_end_ns = trace::kMaxTimeNs;
  };
  absl::flat_hash_map<std::pair<uint32_t, int64_t>, Edges> matches;
  for (const size_t worker : grid.workers) {
    for (const Collective& collective : milestones.workers[worker].collectives) {
      if (!collective.is_on_lane) continue;
      Edges& edges = matches[{collective.channel, collective.sequence}];
      edges.last_start_ns = std::max(edges.last_start_ns, collective.start_ns);
      edges.first_end_ns = std::min(edges.first_end_ns, collective.end_ns);
    }
  }
  for (const size_t index : grid.workers) {
    WorkerMilestones& worker = milestones.workers[index];
    std::vector<int64_t> ends_ns = std::exchange(worker.phase_ends_ns, {});
    std::ranges::sort(worker.steps, {}, &Step::end_ns);
    for (const Step& step : worker.steps) ends_ns.push_back(step.end_ns);
    std::ranges::sort(ends_ns);
    for (Collective& collective : worker.collectives) {
      if (!collective.is_on_lane) continue;
      const Edges& edges = matches[{collective.channel, collective.sequence}];
      const auto after = std::ranges::upper_bound(ends_ns, edges.last_start_ns);
      auto bound = std::ranges::lower_bound(after, ends_ns.end(), edges.first_end_ns);
      // Every member's range may be late, but a step does not end without its collectives.
      const auto step =
          std::ranges::upper_bound(worker.steps, collective.start_ns, {}, &Step::end_ns);
      if (step != worker.steps.end() && step->end_ns > edges.last_start_ns) {
        bound = std::min(bound, std::ranges::lower_bound(ends_ns, step->end_ns));
      }
      if (bound != ends_ns.end()) collective.end_ns = std::min(collective.end_ns, *bound);
    }
  }
}

}  // namespace profctl::analysis

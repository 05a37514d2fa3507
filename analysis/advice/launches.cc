// The GPU finishes its kernels faster than the host launches them. The edit is that the host's time
// between launches shrinks as it does under CUDA graphs.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {

Remedy RemedyLaunches(const Study& study) {
  const JobModel& model = study.model;
  Remedy remedy;
  size_t launches = 0;
  size_t rows = 0;
  for (const size_t row : study.KernelRows()) {
    const std::vector<GpuWork>& launched = model.worker(row).gpu_work;
    std::vector<std::pair<NodeId, int64_t>> cuts;
    for (const Piece& piece : model.rows[row].of(Side::kHost)) {
      const int64_t end_ns = model.graph.time_ns(piece.node);
      if (piece.ns > kLongestLaunchGapNs ||
          !std::ranges::binary_search(launched, end_ns, {}, &GpuWork::call_ns)) {
        continue;
      }
      const int64_t observer_ns = model.graph.work()[piece.node] - study.unobserved[piece.node];
      const int64_t ns = study.hosts[row].In(piece, Use::kOther) - observer_ns;
      cuts.emplace_back(piece.node, Scale(ns, 1 - kGraphedHostShare));
    }
    // Where a launch starts several kernels, the job has graphs already.
    if (cuts.empty() || 2 * cuts.size() < model.rows[row].of(Side::kDevice).size()) continue;
    remedy.cuts.insert(remedy.cuts.end(), cuts.begin(), cuts.end());
    launches += cuts.size();
    ++rows;
  }
  if (remedy.empty()) return remedy;
  remedy.where = trace::kStepName;
  remedy.message = absl::StrCat("the GPU waits for ", study.PerStep(launches, rows),
                                " small launches a step. Try CUDA graphs or torch.compile.");
  return remedy;
}

}  // namespace profctl::analysis

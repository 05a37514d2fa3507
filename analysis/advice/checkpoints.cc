// Steps wait while a checkpoint is saved. The edit is that it is saved beside them. They still wait
// while the state is copied, and for as long as a save outlasts the work until the next.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"

namespace profctl::analysis {

Remedy RemedyCheckpoints(const Study& study) {
  Remedy remedy = study.RemoveUse(Use::kCheckpoint);
  // Memory is copied about ten times as fast as a file is written.
  constexpr double kStagingShare = 0.1;
  if (remedy.empty()) return remedy;
  const JobModel& model = study.model;
  Graph::Work work = model.graph.work();
  for (const auto& [node, ns] : remedy.cuts) work[node] -= ns;
  const int64_t saving_ns = model.GainNs(work);
  if (saving_ns <= 0) return {};
  const double hidden = std::min(Ratio(model.mean_step_ns - saving_ns, saving_ns), 1.0);
  for (auto& [node, ns] : remedy.cuts) ns = Scale(ns, std::max(hidden - kStagingShare, 0.0));
  remedy.message = absl::StrCat("steps wait while checkpoints are saved",
                                remedy.place.empty() ? "" : " in " + remedy.place.Words(),
                                ", as often as in this capture. Save in another process, as "
                                "torch.distributed.checkpoint.async_save can, or less often.");
  return remedy;
}

}  // namespace profctl::analysis

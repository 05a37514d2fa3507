// The host waits for the GPU, which then has nothing queued and waits for the host. The edit is
// that the host goes on. A wait for a copy to the GPU is left to pageable_copies.cc.

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"

namespace profctl::analysis {

Remedy RemedyDeviceSyncs(const Study& study) {
  const JobModel& model = study.model;
  Remedy remedy;
  const std::vector<size_t> rows = study.KernelRows();
  for (const size_t row : rows) {
    for (const auto& [wait, node] : model.rows[row].device_waits) {
      const GpuWork* last = LastLaunch(model.worker(row), wait.start_ns);
      if (wait.type != Wait::Type::kSynchronize || last == nullptr) continue;
      if (CopiesToDevice(model, *last)) continue;
      remedy.released.push_back(node);
      remedy.cuts.emplace_back(node, model.graph.work()[node]);
      // An operator that reads a value copies it, and then waits.
      if (last->type == GpuWork::Type::kCopy) remedy.weights[last->launched_by] += 1;
    }
  }
  if (remedy.empty()) return remedy;
  remedy.where = remedy.weights.empty() ? std::string(trace::kStepName) : remedy.Blamed(model);
  const std::string count = study.PerStep(remedy.released.size(), rows.size());
  remedy.message = absl::StrCat(
      "the host waits for the GPU ", count == "1" ? "once" : count + " times", " a step",
      remedy.where != trace::kStepName ? ", in " + Quoted(remedy.where) : "",
      ", and the GPU then runs dry. Keep values on the GPU, and read them or synchronize less "
      "often.");
  return remedy;
}

}  // namespace profctl::analysis

// The host waits while its data is copied to the GPU. The edit is that it goes on, and that a copy
// which is known to be of pageable memory runs as one of pinned memory does. Only an import says
// which those are.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {

Remedy RemedyPageableCopies(const Study& study) {
  const JobModel& model = study.model;
  Remedy remedy;
  for (const size_t row : study.KernelRows()) {
    const WorkerRecords& worker = model.worker(row);
    for (const Piece& piece : model.rows[row].of(Side::kDevice)) {
      const GpuWork& work = worker.gpu_work[piece.work];
      if (CopiesToDevice(model, work) &&
          absl::StrContains(model.records->name(work.name), "Pageable")) {
        remedy.Cut(piece.node, Scale(piece.ns, 1 - (1 / kPinnedOverPageable)), work.launched_by);
      }
    }
    for (const auto& [wait, node] : model.rows[row].device_waits) {
      const GpuWork* last = LastLaunch(worker, wait.start_ns);
      if (last == nullptr || !CopiesToDevice(model, *last)) continue;
      // A long call that began after the copy's is another launch, which waits for room in the
      // queue.
      if (wait.type != Wait::Type::kSynchronize && wait.start_ns != last->call_ns) continue;
      remedy.released.push_back(node);
      remedy.cuts.emplace_back(node, model.graph.work()[node]);
      remedy.weights[last->launched_by] += static_cast<double>(wait.end_ns - wait.start_ns);
    }
  }
  if (remedy.empty()) return remedy;
  remedy.where = remedy.Blamed(model);
  remedy.message = absl::StrCat(
      "the host waits for its copies to the GPU",
      remedy.where != trace::kStepName ? ", in " + Quoted(remedy.where) : "",
      ". Pin their memory and do not block, as with pin_memory=True and non_blocking=True.");
  return remedy;
}

}  // namespace profctl::analysis

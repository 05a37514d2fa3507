// Steps wait for their collectives' transfers. If nothing overlaps those, the edit is that the
// backward pass hides them. If it already does what it can, the edit is that they carry half the
// bytes. So it is without a GPU, where the transfers need the CPUs that the backward pass uses.

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {

Remedy RemedyCommunication(const Study& study) {
  const JobModel& model = study.model;
  Remedy remedy;
  double sends_ns = 0;  // Or other time that is not known to be a group's transfer.
  for (const Collective& each : model.worker(model.typical_row).collectives) {
    if (each.match == kNoIndex) continue;
    const Channel& channel = model.records->channels[each.channel];
    const auto ns = static_cast<double>(
        std::max<int64_t>(each.end_ns - model.matches[each.match].last_start_ns, 0));
    const bool is_known = !channel.is_transfer && !channel.is_inferred &&
                          model.matches[each.match].members > 1 && !model.LacksMember(each);
    (is_known ? remedy.weights[each.name] : sends_ns) += ns;
  }
  if (remedy.weights.empty() || model.grid.has_wall_clock ||
      sends_ns > remedy.weights[KeyOfLargest(remedy.weights)]) {
    return {};
  }

  const Row& typical = model.rows[model.typical_row];
  int64_t transfers_ns = 0;
  for (const NodeId node : typical.collective_ends) {
    transfers_ns +=
        std::max<int64_t>(model.graph.work()[node], 0) / std::ssize(model.grid.steps[0]);
  }
  const Breakdown& parts = study.breakdown;
  const int64_t exposed_ns = parts[StepPart::kCommunication];
  const double hidden =
      Ratio(Scale(parts[StepPart::kHost] + parts[StepPart::kDevice], kBackwardShare), exposed_ns);
  const bool can_overlap = typical.gpu != GpuDetail::kUnused &&
                           Ratio(exposed_ns, transfers_ns) >= kExposedShare &&
                           hidden >= kCompressedSaving;
  const double saved = can_overlap ? std::min(hidden, 1.0) : kCompressedSaving;
  for (const Row& row : model.rows) {
    for (const NodeId node : row.collective_ends) {
      remedy.cuts.emplace_back(node, Scale(model.graph.work()[node], saved));
    }
  }
  remedy.where = remedy.Blamed(model);
  remedy.message = absl::StrCat(
      "steps wait for the transfers of ", Quoted(remedy.where),
      can_overlap
          ? ", which nothing overlaps. Start them earlier with async_op=True, or let DDP "
            "do so with a smaller bucket_cap_mb."
          : ". Send half as much, as with 16-bit gradients or by accumulating two batches.");
  return remedy;
}

}  // namespace profctl::analysis

// A pipeline's stages stand idle while it fills and drains. With p stages and m microbatches, that
// adds (p - 1) / m of the busiest stage's work. The edit is that the same batch is cut into more
// microbatches.

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "analysis/advice/remedy.h"
#include "analysis/quantiles.h"
#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

struct PipelineShape {
  int64_t stages;
  int64_t microbatches;
};

// In training, an end of a pipeline sends to one neighbour and receives from it, once for each
// microbatch, and any other stage has two neighbours. The first stage sends first.
std::optional<PipelineShape> FindPipelineShape(const JobModel& model) {
  int64_t firsts = 0;
  int64_t lasts = 0;
  int64_t microbatches = 0;
  for (size_t row = 0; row < model.rows.size(); ++row) {
    const std::vector<RowTransfer>& transfers = model.rows[row].transfers;
    std::set<uint32_t> channels;
    for (const RowTransfer& each : transfers) channels.insert(each.channel);
    if (channels.size() == 4) continue;
    if (channels.size() != 2) return std::nullopt;
    ++(transfers.front().sends ? firsts : lasts);
    microbatches = std::max<int64_t>(microbatches, std::ssize(transfers) / 2);
  }
  if (firsts == 0 || firsts != lasts) return std::nullopt;
  return PipelineShape{std::ssize(model.rows) / firsts, microbatches};
}

}  // namespace

Remedy RemedyPipelineBubbles(const Study& study) {
  const JobModel& model = study.model;
  const std::optional<PipelineShape> shape = FindPipelineShape(model);
  if (!shape) return {};
  int64_t busiest_ns = 0;
  for (const Row& row : model.rows) {
    for (const Side side : {Side::kHost, Side::kDevice}) {
      int64_t ns = 0;
      for (const Piece& piece : row.of(side)) ns += piece.ns;
      busiest_ns = std::max(busiest_ns, ns / std::ssize(model.grid.steps[0]));
    }
  }
  const auto [stages, microbatches] = *shape;
  const int64_t advised = kMicrobatchesPerStage * stages;
  // A schedule may do better than the formula, and what it does worse has other causes.
  const double bubble =
      std::min(Ratio(model.mean_step_ns - busiest_ns, busiest_ns), Ratio(stages - 1, microbatches));
  const double saved = bubble * (1 - Ratio(microbatches, advised)) / (1 + bubble);
  if (saved <= 0) return {};

  // The graph has no more microbatches to give, so all work shrinks to the same effect.
  Remedy remedy{.where = std::string(trace::kStepName)};
  for (const Row& row : model.rows) {
    for (const Side side : {Side::kHost, Side::kDevice}) {
      for (const Piece& piece : row.of(side)) {
        remedy.cuts.emplace_back(piece.node, Scale(piece.ns, saved));
      }
    }
  }
  remedy.message =
      absl::StrCat("the pipeline's ", stages, " stages idle while it fills and drains",
                   ". Cut a batch into ", advised, " microbatches, not ", microbatches, ".");
  return remedy;
}

}  // namespace profctl::analysis

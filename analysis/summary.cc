#include "analysis/summary.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl::analysis {
namespace {

void Count(const trace::EventBatch& batch, WorkerSummary& worker) {
  uint64_t instants = 0;
  for (const trace::Event& event : batch.events) {
    const trace::Kind kind = batch.names[event.name].kind;
    if (kind == trace::Kind::kSpan) [[likely]] {
      continue;
    }
    if (trace::IsInstant(kind)) {
      ++instants;
    } else if (kind == trace::Kind::kStep && !event.cut()) {
      worker.steps.Add(event.duration_ns());
    } else if (kind == trace::Kind::kCollective) {
      worker.collective_ns = trace::SaturatingAdd(worker.collective_ns, event.duration_ns());
    }
  }
  worker.instants += instants;
  worker.spans += batch.events.size() - instants;
}

bool IsEmpty(const WorkerSummary& worker) { return worker.spans + worker.instants == 0; }

void ExplainIdleWorkers(Summary& summary) {
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    const trace::WorkerInfo& worker = summary.info.workers[i];
    if (worker.status != trace::WorkerStatus::kOk || !IsEmpty(summary.workers[i])) continue;
    const std::string position = worker.Position();
    summary.notes.push_back(absl::StrCat(worker.ShortLabel(), " was idle and recorded nothing",
                                         position.empty() ? "" : "; at the start it was ",
                                         position));
  }
  if (std::ranges::count(summary.info.workers, trace::WorkerStatus::kOk,
                         &trace::WorkerInfo::status) > 0 &&
      std::ranges::all_of(summary.workers, IsEmpty)) {
    summary.losses.emplace_back(
        "nothing was recorded: the job was idle, or runs no code with spans; capture for longer, "
        "or while it works");
  }
}

}  // namespace

absl::StatusOr<Summary> Summarize(trace::CaptureReader& reader) {
  Summary summary;
  summary.workers.resize(reader.info().workers.size());
  trace::OpStats ops;
  absl::Status read = reader.Read({}, [&](const trace::EventBatch& batch) {
    Count(batch, summary.workers[batch.worker]);
    ops.Add(batch);
    return absl::OkStatus();
  });
  if (!read.ok()) return read;
  summary.info = reader.info();
  summary.ops = ops.Rows();
  summary.losses = trace::ListLosses(summary.info);
  if (summary.info.interrupted) summary.notes.emplace_back("the capture was stopped early");
  if (std::string absent = trace::DescribeAbsentRanks(summary.info.workers); !absent.empty()) {
    summary.notes.push_back(std::move(absent));
  }
  if (summary.ops.size() > trace::OpStats::kMaxNames) {
    summary.notes.push_back(
        absl::StrCat("ops past the first ", trace::OpStats::kMaxNames,
                     " names share one row; put ids in a span's arguments, not its name"));
  }
  ExplainIdleWorkers(summary);
  return summary;
}

Summary SummarizeFailure(std::vector<trace::WorkerInfo> workers, std::string cause) {
  Summary summary{.info = {.workers = std::move(workers)}};
  summary.workers.resize(summary.info.workers.size());
  summary.losses = trace::ListLosses(summary.info);
  summary.losses.push_back(std::move(cause));
  return summary;
}

}  // namespace profctl::analysis

#include "analysis/summary/summary_notes.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/hang/thread_text.h"
#include "analysis/worker_names.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

// Even an idle worker's threads leave the CPU, so that does not count.
bool IsEmpty(const WorkerSummary& worker) {
  return worker.spans + worker.instants + worker.samples == 0 && worker.allocators.empty() &&
         worker.process_counters.empty();
}

std::string Who(const trace::CaptureInfo& info, std::span<const size_t> workers) {
  const auto recorded = std::ranges::count_if(info.workers, &trace::WorkerInfo::recorded);
  return recorded > 1 && std::ssize(workers) == recorded ? "every worker"
                                                         : NameWorkers(info, workers);
}

void ExplainSources(Summary& summary) {
  std::map<std::pair<std::string_view, std::string_view>, std::vector<size_t>> workers_by_note;
  for (size_t i = 0; i < summary.info.workers.size(); ++i) {
    for (const trace::SourceInfo& source : summary.info.workers[i].sources) {
      if (!source.note.empty()) workers_by_note[{source.name, source.note}].push_back(i);
    }
  }
  for (const auto& [key, workers] : workers_by_note) {
    const auto& [source, note] = key;
    summary.notes.push_back(absl::StrCat(source, " on ", Who(summary.info, workers), ": ", note));
  }
}

void ExplainGpus(Summary& summary) {
  std::vector<size_t> inexact;
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    if (!std::ranges::all_of(summary.workers[i].gpus, &GpuRow::is_exact)) inexact.push_back(i);
  }
  if (inexact.empty()) return;
  summary.notes.push_back(absl::StrCat("GPU events of ", Who(summary.info, inexact),
                                       " came far out of order, so busy time is a lower bound"));
}

void ExplainIdleWorkers(Summary& summary) {
  std::vector<size_t> idle;
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    if (summary.info.workers[i].status == trace::WorkerStatus::kOk && IsEmpty(summary.workers[i]))
      idle.push_back(i);
  }
  constexpr size_t kMaxApart = 3;
  if (idle.size() > kMaxApart) {
    summary.notes.push_back(
        absl::StrCat(FormatCount(idle.size()),
                     " workers were idle and recorded nothing: ", Who(summary.info, idle)));
    idle.clear();
  }
  for (const size_t i : idle) {
    const trace::WorkerInfo& worker = summary.info.workers[i];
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
        "or while it works, or add --sample for a program without spans");
  }
}

void ExplainSnapshot(Summary& summary) {
  std::map<std::pair<std::string, std::string>, std::vector<RankOrAddress>> workers_by_note;
  for (const trace::WorkerInfo& worker : summary.info.workers) {
    if (!worker.recorded) continue;
    const auto add = [&](std::string before, std::string after) {
      workers_by_note[{std::move(before), std::move(after)}].push_back(
          {worker.rank, worker.address});
    };
    if (!worker.flight_recorder) {
      add("the flight recorder is off on ",
          ", so there are stacks but no spans; start the job with PROFCTL_FLIGHT_RECORDER=1");
    } else if (worker.whole_from_ns > worker.start_ns) {
      add("the ring has overwritten events on ",
          ", and before its whole part has only each thread's last ones; raise PROFCTL_BUFFER_MB "
          "to look further back");
    }
    if (worker.signal != 0) add(NameSignal(worker.signal) + " caused the dump of ", "");
    if (worker.clock.by == trace::AlignedBy::kCollectives) {
      add("collectives, and not pings, align the clock of ", ", which is less exact");
    } else if (worker.clock.by == trace::AlignedBy::kWallClock) {
      add("only the wall clock aligns ", ", so times may be off between workers by any amount");
    }
  }
  for (const auto& [words, workers] : workers_by_note) {
    summary.notes.push_back(absl::StrCat(words.first, NameRanks(workers), words.second));
  }
}

// The message of a worker that failed is among the losses. Any other is a note.
void AddWorkersMessages(Summary& summary) {
  std::map<std::string_view, std::vector<size_t>> by_message;
  for (size_t i = 0; i < summary.info.workers.size(); ++i) {
    const trace::WorkerInfo& worker = summary.info.workers[i];
    if (worker.status == trace::WorkerStatus::kOk && !worker.message.empty()) {
      by_message[worker.message].push_back(i);
    }
  }
  for (const auto& [message, workers] : by_message) {
    summary.notes.push_back(absl::StrCat(Who(summary.info, workers), ": ", message));
  }
}

}  // namespace

void AddLossesAndNotes(std::span<const size_t> past_name_limit, Summary& summary) {
  summary.losses = trace::ListLosses(summary.info);
  std::ranges::copy(summary.info.job_notes, std::back_inserter(summary.notes));
  if (summary.info.interrupted) summary.notes.emplace_back("the capture was stopped early");
  AddWorkersMessages(summary);
  if (std::string absent = trace::DescribeOtherRanks(summary.info); !absent.empty()) {
    summary.notes.push_back(std::move(absent));
  }
  if (!past_name_limit.empty()) {
    summary.notes.push_back(absl::StrCat(
        "names past the limit, on ", Who(summary.info, past_name_limit), ", share the row ",
        trace::OpStats::kOtherNames, "; put ids in a span's arguments, not its name"));
  }
  ExplainSources(summary);
  ExplainGpus(summary);
  if (summary.info.snapshot) {
    ExplainSnapshot(summary);
  } else if (!summary.info.only_summaries) {
    ExplainIdleWorkers(summary);
  }
}

}  // namespace profctl::analysis

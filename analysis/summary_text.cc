#include "analysis/summary_text.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/table.h"
#include "trace/text.h"

namespace profctl::analysis {
namespace {

using trace::FormatCount;
using trace::FormatDuration;

constexpr Table::Align kLeft = Table::Align::kLeft;

std::string NumberOrDash(int64_t number, int64_t least) {
  return number >= least ? absl::StrCat(number) : "-";
}

std::string Percent(int64_t part, int64_t whole) {
  if (whole <= 0) return "-";
  return absl::StrFormat("%.0f%%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string Headline(const Summary& summary) {
  uint64_t spans = 0;
  for (const WorkerSummary& worker : summary.workers) spans += worker.spans;
  const std::vector<trace::WorkerInfo>& workers = summary.info.workers;
  return absl::StrCat(summary.losses.empty() ? "Complete" : "Partial",
                      " capture: ", std::ranges::count_if(workers, &trace::WorkerInfo::recorded),
                      " of ", workers.size(), workers.size() == 1 ? " worker, " : " workers, ",
                      FormatDuration(summary.info.duration_ns), ", ", FormatCount(spans),
                      " spans\n");
}

std::string WorkerTable(const Summary& summary) {
  Table table({{"rank"},
               {"worker", kLeft},
               {"status", kLeft},
               {"spans"},
               {"dropped"},
               {"steps"},
               {"step p50"},
               {"step p99"},
               {"in collectives"},
               {"clock error"}});
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    const trace::WorkerInfo& info = summary.info.workers[i];
    const WorkerSummary& worker = summary.workers[i];
    const auto step_time = [&worker](int percent) {
      return worker.steps.count() > 0 ? FormatDuration(worker.steps.PercentileNs(percent)) : "-";
    };
    std::vector<std::string> cells = {NumberOrDash(info.rank, 0), info.address,
                                      std::string(trace::StatusName(info.status))};
    if (info.recorded) {
      cells.insert(cells.end(), {FormatCount(worker.spans), FormatCount(info.dropped.total()),
                                 FormatCount(worker.steps.count()), step_time(50), step_time(99),
                                 worker.collective_ns > 0
                                     ? Percent(worker.collective_ns, info.end_ns - info.start_ns)
                                     : "-",
                                 FormatDuration(info.clock.error_ns)});
    }
    table.AddRow(cells);
  }
  return table.ToString();
}

std::string OpTable(const Summary& summary, size_t max_ops) {
  Table table({{"op", kLeft},
               {"count"},
               {"self"},
               {"total"},
               {"p50"},
               {"p99"},
               {"max"},
               {"most self time on", kLeft}});
  const size_t shown = std::min(max_ops, summary.ops.size());
  for (const trace::OpRow& op : std::span(summary.ops).first(shown)) {
    table.AddRow({op.name, FormatCount(op.count), FormatDuration(op.self_ns),
                  FormatDuration(op.total_ns), FormatDuration(op.p50_ns), FormatDuration(op.p99_ns),
                  FormatDuration(op.max_ns),
                  absl::StrCat(summary.info.workers[op.top_worker].ShortLabel(), " (",
                               Percent(op.top_self_ns, op.self_ns), ")")});
  }
  if (shown == summary.ops.size()) return table.ToString();
  return absl::StrCat(table.ToString(), "and ", FormatCount(summary.ops.size() - shown),
                      " more; --top shows more, and --json all\n");
}

}  // namespace

std::string SummaryText(const Summary& summary, size_t max_ops) {
  std::string text = absl::StrCat(Headline(summary), "\n", WorkerTable(summary));
  if (!summary.ops.empty()) absl::StrAppend(&text, "\n", OpTable(summary, max_ops));
  if (!summary.notes.empty()) text += "\n";
  for (const std::string& note : summary.notes) {
    absl::StrAppend(&text, "Note: ", trace::ToTerminalText(note), "\n");
  }
  return text;
}

std::string StatusText(std::span<const trace::WorkerInfo> workers) {
  Table table({{"rank"},
               {"worker", kLeft},
               {"status", kLeft},
               {"host", kLeft},
               {"pid"},
               {"job", kLeft},
               {"role", kLeft},
               {"position", kLeft}});
  for (const trace::WorkerInfo& worker : workers) {
    table.AddRow({NumberOrDash(worker.rank, 0), worker.address,
                  std::string(trace::StatusName(worker.status)), worker.host,
                  NumberOrDash(worker.pid, 1), worker.job, worker.role, worker.Position()});
  }
  return table.ToString();
}

}  // namespace profctl::analysis

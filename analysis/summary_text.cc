#include "analysis/summary_text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "analysis/hang/stacks_text.h"
#include "analysis/table.h"
#include "trace/text.h"

namespace profctl::analysis {
namespace {

using trace::FormatCount;
using trace::FormatDuration;

constexpr Table::Align kLeft = Table::Align::kLeft;

Table::Column Optional(std::string_view title, Table::Align align = Table::Align::kRight) {
  return {.title = title, .align = align, .optional = true};
}

template <typename Row>
std::span<const Row> First(const std::vector<Row>& rows, size_t count) {
  return std::span(rows).first(std::min(count, rows.size()));
}

std::string More(size_t rows, size_t max_rows) {
  if (rows <= max_rows) return "";
  return absl::StrCat("and ", FormatCount(rows - max_rows),
                      " more; --top shows more, and --json all\n");
}

// Any value is safe, and two of them can be added.
int64_t ToCount(double value) { return static_cast<int64_t>(std::clamp(value, 0.0, 1e18)); }

std::string CountOrBlank(uint64_t count) { return count > 0 ? FormatCount(count) : ""; }

std::string SignedBytes(int64_t bytes) {
  const auto magnitude = static_cast<uint64_t>(bytes);
  return bytes < 0 ? "-" + trace::FormatBytes(-magnitude) : trace::FormatBytes(magnitude);
}

// Three significant digits and a prefix: "0.25", "1.5 G".
std::string Quantity(double value) {
  constexpr std::string_view kPrefixes[] = {"", " k", " M", " G", " T", " P", " E"};
  size_t prefix = 0;
  for (; std::abs(value) >= 999.5 && prefix + 1 < std::size(kPrefixes); ++prefix) value /= 1000;
  return absl::StrFormat("%.3g%s", value, kPrefixes[prefix]);
}

std::string NumberOrDash(int64_t number, int64_t least) {
  return number >= least ? absl::StrCat(number) : "-";
}

std::string Percent(int64_t part, int64_t whole) {
  if (whole <= 0) return "-";
  return absl::StrFormat("%.0f%%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

// Running, preempted and blocked. All are blank where there is no split.
std::array<std::string, 3> SplitPercents(const std::optional<trace::TimeSplit>& split) {
  if (!split) return {};
  const int64_t whole = trace::SaturatingAdd(
      split->running_ns, trace::SaturatingAdd(split->preempted_ns, split->blocked_ns));
  return {Percent(split->running_ns, whole), Percent(split->preempted_ns, whole),
          Percent(split->blocked_ns, whole)};
}

std::string Headline(const Summary& summary) {
  uint64_t spans = 0;
  for (const WorkerSummary& worker : summary.workers) spans += worker.spans;
  const std::vector<trace::WorkerInfo>& workers = summary.info.workers;
  return absl::StrCat(summary.losses.empty() ? "Complete" : "Partial",
                      summary.info.snapshot ? " snapshot: " : " capture: ",
                      std::ranges::count_if(workers, &trace::WorkerInfo::recorded), " of ",
                      workers.size(), workers.size() == 1 ? " worker, " : " workers, ",
                      FormatDuration(summary.info.duration_ns), ", ", FormatCount(spans),
                      " spans\n");
}

std::string ClockError(const trace::ClockAlignment& clock) {
  return clock.by == trace::AlignedBy::kWallClock ? "unknown" : FormatDuration(clock.error_ns);
}

// Where each worker of a snapshot is, and how far back it reached.
std::string SnapshotTable(const trace::CaptureInfo& info) {
  if (!info.snapshot) return "";
  Table table({{"rank"},
               {"worker", kLeft},
               {"status", kLeft},
               Optional("looks back"),
               Optional("in part"),
               Optional("position", kLeft)});
  for (const trace::WorkerInfo& worker : info.workers) {
    const bool has_past = worker.recorded && worker.flight_recorder;
    table.AddRow({NumberOrDash(worker.rank, 0), worker.address,
                  std::string(trace::StatusName(worker.status)),
                  has_past ? FormatDuration(worker.end_ns - worker.whole_from_ns) : "",
                  has_past && worker.start_ns < worker.whole_from_ns
                      ? FormatDuration(worker.end_ns - worker.start_ns)
                      : "",
                  worker.Position()});
  }
  return table.ToString();
}

std::string WorkerTable(const Summary& summary) {
  if (summary.info.snapshot &&
      std::ranges::none_of(summary.info.workers, &trace::WorkerInfo::flight_recorder))
    return "";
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
                                 ClockError(info.clock)});
    }
    table.AddRow(cells);
  }
  return table.ToString();
}

// How each worker's steps split, and its samples. Empty if no worker has either.
std::string CpuTable(const Summary& summary) {
  Table table({{"worker", kLeft},
               Optional("steps running"),
               Optional("preempted"),
               Optional("blocked"),
               Optional("samples")});
  bool any = false;
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    const WorkerSummary& worker = summary.workers[i];
    if (!worker.step_split && worker.samples == 0) continue;
    any = true;
    const auto [running, preempted, blocked] = SplitPercents(worker.step_split);
    table.AddRow({summary.info.workers[i].ShortLabel(), running, preempted, blocked,
                  CountOrBlank(worker.samples)});
  }
  return any ? table.ToString() : "";
}

std::string GroupLabel(const Summary& summary, const GroupRow& row) {
  if (summary.options.group_by == GroupBy::kRank) {
    return summary.info.workers[row.times.top_worker].ShortLabel();
  }
  const bool no_module = summary.options.group_by == GroupBy::kModule && row.times.name.empty();
  return no_module ? "(no module)" : row.times.name;
}

std::string OpTable(const Summary& summary, size_t max_rows) {
  const auto [group_by, sort] = summary.options;
  std::vector<GroupRow> rows = group_by == GroupBy::kOp ? summary.ops : summary.groups;
  std::erase_if(rows, [](const GroupRow& row) { return row.times.on_gpu; });
  if (rows.empty()) return "";
  const std::string_view title =
      group_by == GroupBy::kShape ? "op" : kGroupByNames[static_cast<size_t>(group_by)];
  Table table({{title, kLeft},
               Optional("inputs", kLeft),
               {"count"},
               {"self"},
               {"total"},
               Optional("mean"),
               Optional("min"),
               {"p50"},
               {"p99"},
               {"max"},
               Optional("run/pre/blk"),
               Optional("FLOP/s"),
               Optional("allocated"),
               Optional("samples"),
               Optional("most self time on", kLeft)});
  for (const GroupRow& row : First(rows, max_rows)) {
    const trace::OpRow& op = row.times;
    const auto [running, preempted, blocked] = SplitPercents(op.split);
    const std::string split = absl::StrCat(absl::StripSuffix(running, "%"), "/",
                                           absl::StripSuffix(preempted, "%"), "/", blocked);
    const std::string top_worker = absl::StrCat(summary.info.workers[op.top_worker].ShortLabel(),
                                                " (", Percent(op.top_self_ns, op.self_ns), ")");
    table.AddRow({GroupLabel(summary, row), absl::StrJoin(row.shapes, " "), FormatCount(op.count),
                  FormatDuration(op.self_ns), FormatDuration(op.total_ns),
                  sort == SortBy::kMean ? FormatDuration(op.mean_ns) : "",
                  sort == SortBy::kMin ? FormatDuration(op.min_ns) : "", FormatDuration(op.p50_ns),
                  FormatDuration(op.p99_ns), FormatDuration(op.max_ns), op.split ? split : "",
                  row.flops_per_second ? Quantity(*row.flops_per_second) : "",
                  row.allocated_bytes > 0 ? SignedBytes(row.allocated_bytes) : "",
                  CountOrBlank(row.samples), group_by == GroupBy::kRank ? "" : top_worker});
  }
  return table.ToString() + More(rows.size(), max_rows);
}

std::string GpuTable(const Summary& summary) {
  Table table({{"worker", kLeft},
               {"GPU"},
               {"busy"},
               {"idle"},
               Optional("communication"),
               Optional("exposed"),
               {"kernels"},
               {"their total"},
               Optional("copies"),
               Optional("copied")});
  bool any = false;
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    for (const GpuRow& gpu : summary.workers[i].gpus) {
      any = true;
      const auto share = [&gpu](int64_t ns) {
        return absl::StrCat(FormatDuration(ns), " (", Percent(ns, gpu.busy_ns + gpu.idle_ns), ")");
      };
      const bool communicates = gpu.communication_ns > 0;
      table.AddRow(
          {summary.info.workers[i].ShortLabel(), absl::StrCat(gpu.device), share(gpu.busy_ns),
           share(gpu.idle_ns), communicates ? share(gpu.communication_ns) : "",
           communicates ? share(gpu.exposed_communication_ns) : "", FormatCount(gpu.kernels),
           FormatDuration(gpu.kernel_ns), CountOrBlank(gpu.copies),
           gpu.copied_bytes > 0 ? SignedBytes(gpu.copied_bytes) : ""});
    }
  }
  return any ? table.ToString() : "";
}

std::string KernelTable(const Summary& summary, size_t max_rows) {
  if (summary.kernels.empty()) return "";
  Table table({{.title = "kernel", .align = kLeft, .max_width = 64},
               {"count"},
               {"total"},
               {.title = "mostly launched by", .align = kLeft, .optional = true, .max_width = 40}});
  for (const KernelRow& kernel : First(summary.kernels, max_rows)) {
    table.AddRow({std::string(absl::StripPrefix(kernel.name, "void ")), FormatCount(kernel.count),
                  FormatDuration(kernel.total_ns), kernel.launched_by.value_or("")});
  }
  return table.ToString() + More(summary.kernels.size(), max_rows);
}

std::string FunctionTable(const Summary& summary, size_t max_rows) {
  if (summary.functions.empty()) return "";
  int64_t all_ns = 0;
  for (const FunctionRow& function : summary.functions) {
    all_ns = trace::SaturatingAdd(all_ns, function.self_ns);
  }
  Table table({{.title = "function", .align = kLeft, .max_width = 56},
               {"samples"},
               {"self"},
               {"total"},
               Optional("mostly in span", kLeft)});
  // Those that only call others, such as main, come last and would fill the table.
  const size_t busy = std::ranges::count_if(summary.functions, &FunctionRow::self_samples);
  for (const FunctionRow& function : First(summary.functions, std::min(busy, max_rows))) {
    const std::string share = Percent(function.span_ns, function.total_ns);
    table.AddRow({function.name, FormatCount(function.self_samples),
                  Percent(function.self_ns, all_ns), Percent(function.total_ns, all_ns),
                  function.span ? absl::StrCat(*function.span, " (", share, ")") : ""});
  }
  return table.ToString() + More(busy, max_rows);
}

// "forward 3.00 MB, load 512 B, 2 more"
std::string ListHolders(const std::vector<MemoryHolder>& holders) {
  constexpr size_t kMaxListed = 3;
  std::vector<std::string> parts;
  for (const MemoryHolder& holder : First(holders, kMaxListed)) {
    parts.push_back(absl::StrCat(holder.op.value_or("(no span)"), " ", SignedBytes(holder.bytes)));
  }
  if (holders.size() > kMaxListed)
    parts.push_back(absl::StrCat(holders.size() - kMaxListed, " more"));
  return absl::StrJoin(parts, ", ");
}

// The highest peaks of all workers.
std::string MemoryTable(const Summary& summary, size_t max_rows) {
  std::vector<std::pair<size_t, const AllocatorRow*>> rows;
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    for (const AllocatorRow& allocator : summary.workers[i].allocators)
      rows.emplace_back(i, &allocator);
  }
  if (rows.empty()) return "";
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second->peak_bytes; });
  Table table({{"allocator", kLeft},
               {"worker", kLeft},
               {"total"},
               {"live"},
               {"peak"},
               {"at"},
               {"held at the peak by", kLeft}});
  for (const auto& [worker, allocator] : First(rows, max_rows)) {
    table.AddRow({allocator->name, summary.info.workers[worker].ShortLabel(),
                  SignedBytes(allocator->total_bytes), SignedBytes(allocator->live_bytes),
                  SignedBytes(allocator->peak_bytes),
                  allocator->peak_ns ? FormatDuration(*allocator->peak_ns) : "-",
                  ListHolders(allocator->holders)});
  }
  return table.ToString() + More(rows.size(), max_rows);
}

// The counters that the agent keeps. All but the resident memory are running totals.
std::string CounterTable(const Summary& summary) {
  Table table({{"process", kLeft},
               Optional("CPU"),
               Optional("most resident"),
               Optional("faults"),
               Optional("major"),
               Optional("disk read"),
               Optional("written"),
               Optional("net in"),
               Optional("net out"),
               Optional("throttled")});
  bool any = false;
  for (size_t i = 0; i < summary.workers.size(); ++i) {
    const auto& counters = summary.workers[i].process_counters;
    if (counters.empty()) continue;
    any = true;
    const auto find = [&](std::string_view name) {
      const auto found = counters.find(name);
      return found == counters.end() ? CounterSummary() : found->second;
    };
    const auto rise = [&](std::string_view name) {
      return ToCount(find(name).last - find(name).first);
    };
    const auto bytes = [](int64_t count) { return count > 0 ? SignedBytes(count) : ""; };
    const int64_t cpu_window_ns = find("cpu_ns").last_ns - find("cpu_ns").first_ns;
    table.AddRow({summary.info.workers[i].ShortLabel(),
                  cpu_window_ns > 0 ? Percent(rise("cpu_ns"), cpu_window_ns) : "",
                  bytes(ToCount(find("resident_bytes").max)),
                  CountOrBlank(rise("minor_faults") + rise("major_faults")),
                  CountOrBlank(rise("major_faults")), bytes(rise("disk_read_bytes")),
                  bytes(rise("disk_written_bytes")), bytes(rise("network_received_bytes")),
                  bytes(rise("network_sent_bytes")),
                  rise("throttled_ns") > 0 ? FormatDuration(rise("throttled_ns")) : ""});
  }
  return any ? table.ToString() : "";
}

std::string VerdictText(const Verdict& verdict) {
  std::string text;
  for (const Finding& finding : verdict.findings) {
    absl::StrAppend(&text, "Finding: ", trace::ToTerminalText(finding.sentence), "\n");
  }
  if (verdict.status == Verdict::Status::kHealthy) {
    absl::StrAppend(&text, "No finding in ", trace::FormatCount(verdict.step_numbers.size()),
                    " steps.\n");
  }
  const char* label = verdict.status == Verdict::Status::kUndecided ? "No verdict: " : "Caveat: ";
  for (const std::string& caveat : verdict.caveats) {
    absl::StrAppend(&text, label, trace::ToTerminalText(caveat), "\n");
  }
  return text;
}

}  // namespace

std::string SummaryText(const Summary& summary, size_t max_rows) {
  std::string text = Headline(summary);
  for (const std::string& table :
       {SnapshotTable(summary.info), WorkerTable(summary), CpuTable(summary),
        OpTable(summary, max_rows), GpuTable(summary), KernelTable(summary, max_rows),
        FunctionTable(summary, max_rows), MemoryTable(summary, max_rows), CounterTable(summary),
        StacksText(summary.info, summary.stacks)}) {
    if (!table.empty()) absl::StrAppend(&text, "\n", table);
  }
  if (!summary.notes.empty()) text += "\n";
  for (const std::string& note : summary.notes) {
    absl::StrAppend(&text, "Note: ", trace::ToTerminalText(note), "\n");
  }
  if (const std::string verdict = VerdictText(summary.verdict); !verdict.empty())
    absl::StrAppend(&text, "\n", verdict);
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

#include "analysis/summary/summary_text.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "analysis/hang/stacks_text.h"
#include "analysis/summary/cells.h"
#include "analysis/summary/listed_workers.h"
#include "analysis/summary/rate_tables.h"
#include "analysis/summary/worker_tables.h"
#include "base/table.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

std::string DescribeJudgedSteps(const Verdict& verdict) {
  const auto steps = std::ssize(verdict.step_numbers);
  if (steps == 0) return "no steps";
  return absl::StrCat(FormatCount(steps), steps == 1 ? " step in " : " steps in ",
                      FormatDuration(steps * verdict.mean_step_ns));
}

std::string Headline(const Summary& summary) {
  uint64_t spans = 0;
  for (const WorkerSummary& worker : summary.workers) spans += worker.spans;
  const std::vector<trace::WorkerInfo>& workers = summary.info.workers;
  return absl::StrCat(summary.losses.empty() ? "Complete" : "Partial",
                      summary.info.snapshot         ? " snapshot: "
                      : summary.info.only_summaries ? " diagnosis: "
                                                    : " capture: ",
                      std::ranges::count_if(workers, &trace::WorkerInfo::recorded), " of ",
                      workers.size(), workers.size() == 1 ? " worker, " : " workers, ",
                      summary.info.only_summaries
                          ? DescribeJudgedSteps(summary.verdict)
                          : absl::StrCat(FormatDuration(summary.info.duration_ns), ", ",
                                         FormatCount(spans), " spans"),
                      "\n");
}

std::string GroupLabel(const Summary& summary, const GroupRow& row) {
  if (summary.options.group_by == GroupBy::kRank) {
    return summary.info.workers[row.times.top_worker].ShortLabel();
  }
  const bool no_module = summary.options.group_by == GroupBy::kModule && row.times.name.empty();
  return no_module ? "(no module)" : row.times.name;
}

std::string OpTable(const Summary& summary, size_t max_rows) {
  const GroupBy group_by = summary.options.group_by;
  const SortBy sort = summary.options.sort;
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

std::string TopWorker(const Summary& summary, const FunctionRow& function) {
  if (summary.workers.size() < 2 || function.total_ns_by_worker.empty()) return "";
  const auto& [worker, ns] = *std::ranges::max_element(
      function.total_ns_by_worker, {}, [](const auto& each) { return each.second; });
  return absl::StrCat(summary.info.workers[worker].ShortLabel(), " (",
                      Percent(ns, function.total_ns), ")");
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
               Optional("mostly in span", kLeft),
               Optional("most time on", kLeft)});
  // Functions that only call others, such as main, come last and would fill the table.
  const size_t busy = std::ranges::count_if(summary.functions, &FunctionRow::self_samples);
  for (const FunctionRow& function : First(summary.functions, std::min(busy, max_rows))) {
    const std::string share = Percent(function.span_ns, function.total_ns);
    table.AddRow({function.name, FormatCount(function.self_samples),
                  Percent(function.self_ns, all_ns), Percent(function.total_ns, all_ns),
                  function.span ? absl::StrCat(*function.span, " (", share, ")") : "",
                  TopWorker(summary, function)});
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

// A sentence often takes two or three lines of a terminal.
std::string Sentences(std::string_view label, const std::vector<std::string>& sentences,
                      size_t max_rows) {
  const size_t most = std::max<size_t>(max_rows / 3, 5);
  std::string text;
  for (const std::string& sentence : First(sentences, most)) {
    absl::StrAppend(&text, label, ToTerminalText(sentence), "\n");
  }
  return text + More(sentences.size(), most);
}

std::string VerdictText(const Verdict& verdict, size_t max_rows) {
  std::vector<std::string> findings(verdict.findings.size());
  std::ranges::transform(verdict.findings, findings.begin(), &Finding::sentence);
  std::string text = Sentences("Finding: ", findings, max_rows);
  if (verdict.status == Verdict::Status::kHealthy) {
    absl::StrAppend(&text, "No finding in ", FormatCount(verdict.step_numbers.size()), " steps.\n");
  }
  if (!verdict.trend.empty()) absl::StrAppend(&text, verdict.trend, "\n");
  const char* label = verdict.status == Verdict::Status::kUndecided ? "No verdict: " : "Caveat: ";
  return text + Sentences(label, verdict.caveats, max_rows);
}

std::string AccountText(const StepAccount& account) {
  if (!account.breakdown) return "";
  std::string text = account.headline + "\n";
  for (size_t i = 0; i < account.advice.size(); ++i) {
    absl::StrAppend(&text, i + 1, ". ", ToTerminalText(account.advice[i].message), "\n");
  }
  return account.closing.empty() ? text : absl::StrCat(text, ToTerminalText(account.closing), "\n");
}

struct Section {
  std::string_view name;
  int priority;  // For room on the screen. What a flag had to ask for comes before the rest.
  std::string text;
};

std::vector<Section> Tables(const Summary& summary, const std::vector<size_t>& listed,
                            size_t max_rows) {
  std::vector<Section> tables = {
      {"progress", 0, SnapshotTable(summary.info, listed)},
      {"workers", 0, WorkerTable(summary, listed) + DescribeUnlistedWorkers(summary, listed)},
      {"CPUs", 3, CpuTable(summary, listed)},
      {"ops", 2, OpTable(summary, max_rows)},
      {"GPUs", 1, GpuTable(summary, listed)},
      {"GPU readings", 3, GpuReadingsTable(summary, listed)},
      {"rates", 1, RateTable(summary, max_rows)},
      {"collectives", 2, BandwidthTable(summary, max_rows)},
      {"kernels", 1, KernelTable(summary, max_rows)},
      {"functions", 1, FunctionTable(summary, max_rows)},
      {"memory", 1, MemoryTable(summary, max_rows)},
      {"counters", 3, CounterTable(summary, listed)},
      {"stacks", 0, StacksText(summary.info, summary.stacks)}};
  std::erase_if(tables, [](const Section& table) { return table.text.empty(); });
  return tables;
}

size_t CountScreenLines(std::string_view text) {
  constexpr size_t kScreenColumns = 120;
  size_t lines = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    lines += 1 + (line.size() / kScreenColumns);
  }
  return lines;
}

// Short forms of the tables that fit in so many lines, and a line that names the others.
std::string TablesThatFit(const Summary& summary, const std::vector<size_t>& listed, size_t lines) {
  constexpr size_t kShortRows = 5;
  const std::vector<Section> tables = Tables(summary, listed, kShortRows);
  std::vector<const Section*> by_priority;
  by_priority.reserve(tables.size());
  for (const Section& table : tables) by_priority.push_back(&table);
  std::ranges::stable_sort(by_priority, {}, &Section::priority);
  std::set<const Section*> shown;
  for (const Section* table : by_priority) {
    if (CountScreenLines(table->text) > lines) continue;
    lines -= CountScreenLines(table->text);
    shown.insert(table);
  }
  std::string text;
  std::vector<std::string_view> left_out;
  for (const Section& table : tables) {
    if (shown.contains(&table)) {
      absl::StrAppend(&text, "\n", table.text);
    } else {
      left_out.push_back(table.name);
    }
  }
  if (left_out.empty()) return text;
  return absl::StrCat(text, "\n--tables also shows ", absl::StrJoin(left_out, ", "), ".\n");
}

}  // namespace

std::string SummaryText(const Summary& summary, size_t max_rows, bool all_tables) {
  std::string answer;
  for (const std::string& lines :
       {VerdictText(summary.verdict, max_rows), AccountText(summary.verdict.account)}) {
    if (!lines.empty()) absl::StrAppend(&answer, "\n", lines);
  }
  std::string notes = Sentences("Note: ", summary.notes, max_rows);
  if (!notes.empty()) notes.insert(0, "\n");
  const std::vector<size_t> listed = ChooseListedWorkers(summary, max_rows);
  const bool is_judged =
      summary.verdict.account.breakdown.has_value() || summary.info.only_summaries;
  // Without steps to judge, the tables are most of the answer, and the end stays on the screen.
  std::string text = Headline(summary) + (is_judged ? answer + notes : "");
  if (is_judged && !all_tables && !summary.info.snapshot) {
    // This leaves room for the line about --tables, and for a capture's lines about its file.
    constexpr size_t kScreenLines = 38;
    return text + TablesThatFit(summary, listed,
                                kScreenLines - std::min(CountScreenLines(text), kScreenLines));
  }
  for (const Section& table : Tables(summary, listed, max_rows))
    absl::StrAppend(&text, "\n", table.text);
  return is_judged ? text : text + notes + answer;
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

#include "analysis/report/summary_data.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/report/page_values.h"
#include "analysis/summary/cells.h"
#include "analysis/summary/rate_tables.h"

namespace profctl::analysis::report {
namespace {

constexpr size_t kMaxSentences = 100;
constexpr size_t kMaxFindings = 50;
constexpr size_t kMaxOps = 1000;
constexpr size_t kMaxKernels = 300;
constexpr size_t kMaxGpus = 8;  // For each worker.
constexpr size_t kMaxCells = 200'000;
constexpr size_t kMaxColumns = 500;
constexpr size_t kLabelBytes = 64;

void WriteSentences(const std::vector<std::string>& sentences, JsonWriter& json) {
  json.BeginArray();
  for (size_t i = 0; i < std::min(sentences.size(), kMaxSentences); ++i) {
    json.Value(PageText(sentences[i], kSentenceBytes));
  }
  if (sentences.size() > kMaxSentences) {
    json.Value(absl::StrCat("and ", sentences.size() - kMaxSentences,
                            " more, which `profctl summary` lists"));
  }
  json.End();
}

void WriteIds(std::span<const size_t> workers, const ShownWorkers& shown, JsonWriter& json) {
  json.BeginArray();
  for (const size_t worker : workers) {
    if (std::ranges::find(shown.listed, worker) != shown.listed.end()) json.Value(worker);
  }
  json.End();
}

void WriteVerdict(const Verdict& verdict, JsonWriter& json) {
  json.BeginObject().Field("status", kVerdictStatusNames[static_cast<size_t>(verdict.status)]);
  json.Field("steps", verdict.step_numbers.size()).Field("meanStep", verdict.mean_step_ns);
  if (verdict.worst_step < verdict.step_numbers.size() &&
      verdict.status != Verdict::Status::kHung) {
    json.Field("worstStep", absl::StrCat(verdict.step_numbers[verdict.worst_step]));
  }
  WriteSentences(verdict.caveats, json.Field("trend", verdict.trend).Key("caveats"));
  json.Field("findingCount", verdict.findings.size()).Key("findings").BeginArray();
  for (size_t i = 0; i < std::min(verdict.findings.size(), kMaxFindings); ++i) {
    const Finding& finding = verdict.findings[i];
    json.BeginObject().Field("kind", kFindingKindNames[static_cast<size_t>(finding.kind)]);
    json.Field("cause", kCauseNames[static_cast<size_t>(finding.cause)]);
    json.Field("where", PageText(finding.where))
        .Field("function", PageText(finding.place.function));
    json.Field("cost", finding.cost_ns_per_step).Field("steps", finding.steps);
    if (finding.hang) json.Field("hang", kHangKindNames[static_cast<size_t>(finding.hang->kind)]);
    json.Field("sentence", PageText(finding.sentence, kSentenceBytes)).End();
  }
  const StepAccount& account = verdict.account;
  json.End().Field("headline", account.headline).Field("closing", PageText(account.closing));
  json.Key("advice").BeginArray();
  for (const Advice& advice : account.advice) json.Value(PageText(advice.message, kSentenceBytes));
  json.End().End();
}

void WriteGpus(std::span<const GpuRow> gpus, JsonWriter& json) {
  json.BeginArray();
  for (const GpuRow& gpu : gpus.first(std::min(gpus.size(), kMaxGpus))) {
    json.BeginObject().Field("device", gpu.device).Field("busy", gpu.busy_ns);
    json.Field("idle", gpu.idle_ns).Field("communication", gpu.communication_ns);
    json.Field("exposed", gpu.exposed_communication_ns).Field("kernels", gpu.kernels);
    json.Field("copied", gpu.copied_bytes).End();
  }
  json.End();
}

void WriteKernels(std::span<const KernelRow> kernels, JsonWriter& json) {
  json.BeginArray();
  for (const KernelRow& kernel : kernels.first(std::min(kernels.size(), kMaxKernels))) {
    json.BeginObject().Field("name", PageText(kernel.name)).Field("count", kernel.count);
    if (kernel.launched_by) json.Field("launchedBy", PageText(*kernel.launched_by));
    json.Field("total", kernel.total_ns).End();
  }
  json.End();
}

void WriteRates(const Summary& summary, JsonWriter& json) {
  json.Field("ratesNote", PageText(DescribeRates(summary), kSentenceBytes));
  json.Key("rates").Objects(First(summary.rates, kMaxKernels), [&](const RateRow& row) {
    json.Field("op", PageText(row.op)).Field("inputs", PageText(absl::StrJoin(row.shapes, " ")));
    json.Field("total", row.ns).Field("flops", row.PerSecond(row.flops));
    if (row.bytes > 0) json.Field("bytes", row.PerSecond(row.bytes));
    if (!row.ShareOfLimit()) return;
    json.Field("share", row.ShareOfLimit());
    json.Field("bound", row.is_memory_bound() ? "memory" : "compute");
  });
  json.Key("bandwidths").Objects(First(summary.bandwidths, kMaxKernels), [&](const auto& row) {
    json.Field("name", PageText(row.name)).Field("members", row.members).Field("count", row.count);
    json.Field("size", row.bytes / static_cast<double>(row.count)).Field("transfer", row.ns);
    json.Field("bus", row.bus_bytes_per_second());
  });
}

void WriteWorker(const Summary& summary, size_t id, JsonWriter& json) {
  const trace::WorkerInfo& info = summary.info.workers[id];
  const WorkerSummary& counts = summary.workers[id];
  json.BeginObject().Field("id", id).Field("label", PageText(info.ShortLabel(), kLabelBytes));
  json.Field("host", PageText(info.host, kLabelBytes))
      .Field("role", PageText(info.role, kLabelBytes));
  json.Field("status", trace::StatusName(info.status));
  if (info.recorded) {
    json.Field("spans", counts.spans).Field("steps", counts.steps.count());
    json.Field("samples", counts.samples);
    if (info.clock.by != trace::AlignedBy::kWallClock)
      json.Field("clockError", info.clock.error_ns);
    if (summary.info.snapshot) json.Field("looksBack", info.end_ns - info.whole_from_ns);
    json.Field("dropped", std::min<uint64_t>(info.dropped.total(), INT64_MAX));
  }
  if (!counts.gpus.empty()) WriteGpus(counts.gpus, json.Key("gpus"));
  if (const WorkerSteps& worker = summary.verdict.workers[id]; !worker.steps.empty()) {
    const TimeUse& use = worker.use;
    json.Key("use").BeginArray().Value(use.compute_ns).Value(use.data_ns).Value(use.waiting_ns);
    json.Value(use.transfer_ns).Value(use.idle_ns).End();
  }
  json.End();
}

// A column that stands for several steps has the longest time among them, so a stall stays visible.
void WriteCells(std::span<const StepTimes> steps, size_t width, int64_t (*time)(const StepTimes&),
                JsonWriter& json) {
  json.BeginArray();
  for (size_t first = 0; first < steps.size(); first += width) {
    int64_t most = 0;
    for (const StepTimes& step : steps.subspan(first, std::min(width, steps.size() - first))) {
      most = std::max(most, time(step));
    }
    json.Raw(RoundedNumber(most));
  }
  json.End();
}

void WriteHeatMap(const Verdict& verdict, const ShownWorkers& shown, JsonWriter& json) {
  const std::vector<int64_t>& numbers = verdict.step_numbers;
  const size_t columns =
      std::min(kMaxColumns, kMaxCells / std::max<size_t>(shown.listed.size(), 1));
  const size_t width = std::max<size_t>((numbers.size() + columns - 1) / columns, 1);
  json.BeginObject()
      .Field("stepsPerColumn", width)
      .Field("worstColumn", verdict.worst_step / width);
  // As text, because a step's number can be more than JavaScript's numbers hold.
  json.Key("columns").BeginArray();
  for (size_t first = 0; first < numbers.size(); first += width) {
    json.BeginArray().Value(absl::StrCat(numbers[first]));
    json.Value(absl::StrCat(numbers[std::min(first + width, numbers.size()) - 1])).End();
  }
  json.End().Key("rows").BeginArray();
  for (const size_t id : shown.listed) {
    const std::vector<StepTimes>& steps = verdict.workers[id].steps;
    if (steps.empty()) continue;
    json.BeginObject().Field("id", id);
    WriteCells(steps, width, [](const StepTimes& s) { return s.own_ns; }, json.Key("own"));
    WriteCells(
        steps, width, [](const StepTimes& s) { return s.end_ns - s.start_ns; }, json.Key("step"));
    json.End();
  }
  json.End().End();
}

void WriteOps(const Summary& summary, JsonWriter& json) {
  const std::span<const Finding> findings(summary.verdict.findings.data(),
                                          std::min(summary.verdict.findings.size(), kMaxFindings));
  json.BeginArray();
  size_t count = 0;
  for (const GroupRow& row : summary.ops) {
    const trace::OpRow& op = row.times;
    if (op.on_gpu) continue;
    if (++count > kMaxOps &&
        std::ranges::find(findings, op.name, &Finding::where) == findings.end()) {
      continue;
    }
    json.BeginObject()
        .Field("name", PageText(op.name))
        .Field("count", op.count)
        .Field("self", op.self_ns);
    json.Field("total", op.total_ns).Field("mean", op.mean_ns).Field("p50", op.p50_ns);
    json.Field("p99", op.p99_ns).Field("max", op.max_ns);
    json.Field("allocated", row.allocated_bytes);
    json.Field("mostOn", PageText(summary.info.workers[op.top_worker].ShortLabel(), kLabelBytes));
    json.End();
  }
  json.End();
}

}  // namespace

void WriteSummaryData(const Summary& summary, const ShownWorkers& shown, JsonWriter& json) {
  const trace::CaptureInfo& info = summary.info;
  json.Field("startUnixMs", info.start_wall_ns / 1'000'000).Field("duration", info.duration_ns);
  json.Field("workerCount", info.workers.size()).Field("onlySummaries", info.only_summaries);
  json.Field("opCount", std::ranges::count_if(
                            summary.ops, [](const GroupRow& row) { return !row.times.on_gpu; }));
  json.Field("recordedCount", std::ranges::count_if(info.workers, &trace::WorkerInfo::recorded));
  json.Field("snapshot", info.snapshot);
  WriteVerdict(summary.verdict, json.Key("verdict"));
  WriteSentences(summary.losses, json.Key("losses"));
  WriteSentences(summary.notes, json.Key("notes"));
  WriteIds(shown.culprits, shown, json.Key("culprits"));
  WriteIds(shown.suspects, shown, json.Key("suspects"));
  WriteIds(shown.peers, shown, json.Key("peers"));
  json.Key("workers").BeginArray();
  for (const size_t id : shown.listed) WriteWorker(summary, id, json);
  json.End();
  WriteHeatMap(summary.verdict, shown, json.Key("heatMap"));
  WriteOps(summary, json.Key("ops"));
  WriteRates(summary, json);
  WriteKernels(summary.kernels, json.Field("kernelCount", summary.kernels.size()).Key("kernels"));
}

}  // namespace profctl::analysis::report

#include "analysis/report/summary_data.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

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

void WriteSentences(const std::vector<std::string>& sentences, PageJson& json) {
  json.Open("[");
  for (size_t i = 0; i < std::min(sentences.size(), kMaxSentences); ++i) {
    json.Text(sentences[i], PageJson::kSentenceBytes);
  }
  if (sentences.size() > kMaxSentences) {
    json.Text(absl::StrCat("and ", sentences.size() - kMaxSentences,
                           " more, which `profctl summary` lists"));
  }
  json.Close("]");
}

void WriteIds(std::span<const size_t> workers, const Lineup& lineup, PageJson& json) {
  json.Open("[");
  for (const size_t worker : workers) {
    if (std::ranges::find(lineup.listed, worker) != lineup.listed.end()) json.Number(worker);
  }
  json.Close("]");
}

void WriteVerdict(const Verdict& verdict, PageJson& json) {
  json.Open("{").Field("status", kVerdictStatusNames[static_cast<size_t>(verdict.status)]);
  json.Field("steps", verdict.step_numbers.size()).Field("meanStep", verdict.mean_step_ns);
  if (verdict.worst_step < verdict.step_numbers.size() &&
      verdict.status != Verdict::Status::kHung) {
    json.Field("worstStep", absl::StrCat(verdict.step_numbers[verdict.worst_step]));
  }
  WriteSentences(verdict.caveats, json.Key("caveats"));
  json.Field("findingCount", verdict.findings.size()).Key("findings").Open("[");
  for (size_t i = 0; i < std::min(verdict.findings.size(), kMaxFindings); ++i) {
    const Finding& finding = verdict.findings[i];
    json.Open("{").Field("kind", kFindingKindNames[static_cast<size_t>(finding.kind)]);
    json.Field("cause", kCauseNames[static_cast<size_t>(finding.cause)]);
    json.Field("where", finding.where).Field("function", finding.function);
    json.Field("cost", finding.cost_ns_per_step).Field("steps", finding.steps);
    if (finding.hang) json.Field("hang", kHangKindNames[static_cast<size_t>(finding.hang->kind)]);
    json.Key("sentence").Text(finding.sentence, PageJson::kSentenceBytes).Close("}");
  }
  json.Close("]").Close("}");
}

void WriteGpus(std::span<const GpuRow> gpus, PageJson& json) {
  json.Open("[");
  for (const GpuRow& gpu : gpus.first(std::min(gpus.size(), kMaxGpus))) {
    json.Open("{").Field("device", gpu.device).Field("busy", gpu.busy_ns);
    json.Field("idle", gpu.idle_ns).Field("communication", gpu.communication_ns);
    json.Field("exposed", gpu.exposed_communication_ns).Field("kernels", gpu.kernels);
    json.Field("copied", gpu.copied_bytes).Close("}");
  }
  json.Close("]");
}

void WriteKernels(std::span<const KernelRow> kernels, PageJson& json) {
  json.Open("[");
  for (const KernelRow& kernel : kernels.first(std::min(kernels.size(), kMaxKernels))) {
    json.Open("{").Field("name", kernel.name).Field("count", kernel.count);
    if (kernel.launched_by) json.Field("launchedBy", *kernel.launched_by);
    json.Field("total", kernel.total_ns).Close("}");
  }
  json.Close("]");
}

void WriteWorker(const Summary& summary, size_t id, PageJson& json) {
  const trace::WorkerInfo& info = summary.info.workers[id];
  const WorkerSummary& counts = summary.workers[id];
  json.Open("{").Field("id", id).Key("label").Text(info.ShortLabel(), kLabelBytes);
  json.Key("host").Text(info.host, kLabelBytes).Key("role").Text(info.role, kLabelBytes);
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
    json.Key("use").Open("[").Number(use.compute_ns).Number(use.data_ns).Number(use.waiting_ns);
    json.Number(use.transfer_ns).Number(use.idle_ns).Close("]");
  }
  json.Close("}");
}

// A column that stands for several steps has the longest time among them, so a stall stays visible.
void WriteCells(std::span<const StepTimes> steps, size_t width, int64_t (*time)(const StepTimes&),
                PageJson& json) {
  json.Open("[");
  for (size_t first = 0; first < steps.size(); first += width) {
    int64_t most = 0;
    for (const StepTimes& step : steps.subspan(first, std::min(width, steps.size() - first))) {
      most = std::max(most, time(step));
    }
    json.Rounded(most);
  }
  json.Close("]");
}

void WriteHeatMap(const Verdict& verdict, const Lineup& lineup, PageJson& json) {
  const std::vector<int64_t>& numbers = verdict.step_numbers;
  const size_t columns =
      std::min(kMaxColumns, kMaxCells / std::max<size_t>(lineup.listed.size(), 1));
  const size_t width = std::max<size_t>((numbers.size() + columns - 1) / columns, 1);
  json.Open("{").Field("stepsPerColumn", width).Field("worstColumn", verdict.worst_step / width);
  // As text, because a step's number can be more than JavaScript's numbers hold.
  json.Key("columns").Open("[");
  for (size_t first = 0; first < numbers.size(); first += width) {
    json.Open("[").Text(absl::StrCat(numbers[first]));
    json.Text(absl::StrCat(numbers[std::min(first + width, numbers.size()) - 1])).Close("]");
  }
  json.Close("]").Key("rows").Open("[");
  for (const size_t id : lineup.listed) {
    const std::vector<StepTimes>& steps = verdict.workers[id].steps;
    if (steps.empty()) continue;
    json.Open("{").Field("id", id);
    WriteCells(steps, width, [](const StepTimes& s) { return s.own_ns; }, json.Key("own"));
    WriteCells(
        steps, width, [](const StepTimes& s) { return s.end_ns - s.start_ns; }, json.Key("step"));
    json.Close("}");
  }
  json.Close("]").Close("}");
}

void WriteOps(const Summary& summary, PageJson& json) {
  const std::span<const Finding> findings(summary.verdict.findings.data(),
                                          std::min(summary.verdict.findings.size(), kMaxFindings));
  json.Open("[");
  size_t count = 0;
  for (const GroupRow& row : summary.ops) {
    const trace::OpRow& op = row.times;
    if (op.on_gpu) continue;
    if (++count > kMaxOps &&
        std::ranges::find(findings, op.name, &Finding::where) == findings.end()) {
      continue;
    }
    json.Open("{").Field("name", op.name).Field("count", op.count).Field("self", op.self_ns);
    json.Field("total", op.total_ns).Field("mean", op.mean_ns).Field("p50", op.p50_ns);
    json.Field("p99", op.p99_ns).Field("max", op.max_ns);
    json.Field("allocated", row.allocated_bytes);
    json.Key("mostOn").Text(summary.info.workers[op.top_worker].ShortLabel(), kLabelBytes);
    json.Close("}");
  }
  json.Close("]");
}

}  // namespace

void WriteSummaryData(const Summary& summary, const Lineup& lineup, PageJson& json) {
  const trace::CaptureInfo& info = summary.info;
  json.Field("startUnixMs", info.start_wall_ns / 1'000'000).Field("duration", info.duration_ns);
  json.Field("workerCount", info.workers.size());
  json.Field("opCount", std::ranges::count_if(
                            summary.ops, [](const GroupRow& row) { return !row.times.on_gpu; }));
  json.Field("recordedCount", std::ranges::count_if(info.workers, &trace::WorkerInfo::recorded));
  json.Key("snapshot").Bool(info.snapshot);
  WriteVerdict(summary.verdict, json.Key("verdict"));
  WriteSentences(summary.losses, json.Key("losses"));
  WriteSentences(summary.notes, json.Key("notes"));
  WriteIds(lineup.culprits, lineup, json.Key("culprits"));
  WriteIds(lineup.suspects, lineup, json.Key("suspects"));
  WriteIds(lineup.peers, lineup, json.Key("peers"));
  json.Key("workers").Open("[");
  for (const size_t id : lineup.listed) WriteWorker(summary, id, json);
  json.Close("]");
  WriteHeatMap(summary.verdict, lineup, json.Key("heatMap"));
  WriteOps(summary, json.Key("ops"));
  WriteKernels(summary.kernels, json.Field("kernelCount", summary.kernels.size()).Key("kernels"));
}

}  // namespace profctl::analysis::report

#include "client/steps/detail.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "analysis/steps/summary_verdict.h"
#include "analysis/thresholds.h"
#include "base/status_macros.h"

namespace profctl::client {
namespace {

constexpr size_t kDetailWorkers = 8;
// A snapshot costs a job that stands still nothing.
constexpr size_t kSnapshotWorkers = 256;
constexpr int64_t kDetailSteps = 20;
constexpr int64_t kLeastDetailNs = 2'000'000'000;
constexpr int64_t kMostDetailNs = 120'000'000'000;
// The time limit allows for an evaluation.
constexpr int64_t kSpareNs = 30'000'000'000;

}  // namespace

CaptureOptions PlanDetail(const Diagnosis& diagnosis, const Targets& targets) {
  const analysis::Verdict& verdict = diagnosis.summary.verdict;
  const bool hangs = verdict.status == analysis::Verdict::Status::kHung;
  const size_t most = hangs ? kSnapshotWorkers : kDetailWorkers;
  std::vector<size_t> chosen = analysis::ChooseForDetail(verdict, most);
  if (chosen.empty() || (hangs && diagnosis.addresses.size() <= most)) {
    chosen.resize(std::min(diagnosis.addresses.size(), most));
    std::iota(chosen.begin(), chosen.end(), 0);
  }
  // An intermittent fault must come as often as a lasting one does.
  int64_t steps = kDetailSteps;
  for (const analysis::Finding& finding : verdict.findings) {
    if (finding.steps < 2) continue;
    steps = std::max<int64_t>(
        steps,
        static_cast<int64_t>(analysis::kEnoughSteps * verdict.step_numbers.size() / finding.steps));
  }
  const int64_t step_ns = std::clamp<int64_t>(verdict.mean_step_ns, 1, kMostDetailNs);
  steps = std::min(std::max(steps, kLeastDetailNs / step_ns),
                   std::max<int64_t>(kMostDetailNs / step_ns, analysis::kEnoughSteps));
  CaptureOptions options{.targets = {.connect = targets.connect, .timeout_ns = targets.timeout_ns},
                         .duration_ns = kLeastDetailNs,
                         .mode = hangs ? Mode::kSnapshot : Mode::kLive};
  if (!hangs && verdict.mean_step_ns > 0) {
    options.num_steps = static_cast<uint32_t>(steps);
    options.duration_ns = (2 * steps * step_ns) + kSpareNs;
  }
  for (const size_t worker : chosen) {
    if (diagnosis.summary.info.workers[worker].recorded) {
      options.targets.addresses.push_back(diagnosis.addresses[worker]);
    }
  }
  return options;
}

absl::Status AddDetail(const std::string& path, analysis::Summary& summary) {
  ASSIGN_OR_RETURN(trace::CaptureReader reader, trace::CaptureReader::Open(path));
  ASSIGN_OR_RETURN(analysis::Summary detail, analysis::Summarize(reader));
  const std::vector<trace::WorkerInfo>& workers = summary.info.workers;
  std::vector<size_t> indices;
  indices.reserve(detail.info.workers.size());
  for (const trace::WorkerInfo& closer : detail.info.workers) {
    const auto is_same = [&](const trace::WorkerInfo& each) {
      return each.pid == closer.pid && each.host == closer.host && each.rank == closer.rank;
    };
    indices.push_back(std::ranges::find_if(workers, is_same) - workers.begin());
  }
  analysis::AddDetail(summary.info, detail.verdict, indices, summary.verdict);
  summary.detail_path = path;
  for (const std::string& loss : detail.losses) summary.losses.push_back("in the detail: " + loss);
  return absl::OkStatus();
}

}  // namespace profctl::client

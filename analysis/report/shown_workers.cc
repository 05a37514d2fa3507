#include "analysis/report/shown_workers.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace profctl::analysis::report {
namespace {

constexpr size_t kMaxListed = 2048;
constexpr size_t kMaxInTimeline = 32;
constexpr size_t kHighestPeaks = 8;

using Workers = std::vector<size_t>;

// Each of these adds workers that `chosen` lacks, until it has `size` of them.
void TakeFirst(std::span<const size_t> workers, size_t size, Workers& chosen) {
  for (const size_t worker : workers) {
    if (chosen.size() >= size) return;
    if (std::ranges::find(chosen, worker) == chosen.end()) chosen.push_back(worker);
  }
}

void TakeEvenly(Workers workers, size_t size, Workers& chosen) {
  std::erase_if(workers, [&](size_t i) { return std::ranges::find(chosen, i) != chosen.end(); });
  const size_t count = std::min(workers.size(), size - std::min(size, chosen.size()));
  for (size_t i = 0; i < count; ++i) chosen.push_back(workers[i * workers.size() / count]);
}

Workers Filter(Workers workers, const std::function<bool(size_t)>& wanted) {
  std::erase_if(workers, std::not_fn(wanted));
  return workers;
}

int64_t PeakBytes(const WorkerSummary& worker) {
  int64_t peak = 0;
  for (const AllocatorRow& allocator : worker.allocators) {
    peak = std::max(peak, allocator.peak_bytes);
  }
  const auto resident = worker.process_counters.find("resident_bytes");
  if (peak > 0 || resident == worker.process_counters.end()) return peak;
  return static_cast<int64_t>(std::clamp(resident->second.max, 0.0, 1e18));
}

void FindCulprits(const Summary& summary, const Workers& recorded, ShownWorkers& shown) {
  const Verdict& verdict = summary.verdict;
  std::vector<bool> blamed(verdict.workers.size());
  for (const Finding& finding : verdict.findings) {
    if (finding.kind == FindingKind::kInputBound) continue;
    Workers workers = finding.workers;
    std::ranges::stable_sort(workers, std::greater(), [&](size_t worker) {
      const std::vector<StepTimes>& steps = verdict.workers[worker].steps;
      return finding.worst_step < steps.size() ? steps[finding.worst_step].own_ns : 0;
    });
    for (const size_t worker : workers) {
      if (!blamed[worker]) shown.culprits.push_back(worker);
      blamed[worker] = true;
    }
    if (&finding == &verdict.findings.front()) {
      shown.suspects = Filter(workers, [&](size_t i) { return summary.info.workers[i].recorded; });
    }
  }
  if (shown.suspects.empty()) return;
  shown.rotates = verdict.findings.front().kind == FindingKind::kRotatingStraggler;
  if (shown.rotates) shown.suspects.resize(1);
  const Workers others = Filter(
      recorded, [&](size_t i) { return shown.rotates ? i != shown.suspects.front() : !blamed[i]; });
  const size_t role = verdict.workers[shown.suspects.front()].peers;
  shown.peers = Filter(others, [&](size_t i) {
    return verdict.workers[i].peers == role && !verdict.workers[i].steps.empty();
  });
  if (shown.peers.empty()) shown.peers = others;  // A whole stage is to blame.
  if (shown.peers.empty()) shown.suspects.clear();
}

}  // namespace

ShownWorkers ChooseShownWorkers(const Summary& summary) {
  const std::vector<trace::WorkerInfo>& info = summary.info.workers;
  const auto by_rank = [&](size_t a, size_t b) {
    return std::pair(info[a].rank, a) < std::pair(info[b].rank, b);
  };
  Workers all(info.size());
  std::iota(all.begin(), all.end(), 0);
  std::ranges::sort(all, by_rank);
  const Workers recorded = Filter(all, [&](size_t i) { return info[i].recorded; });

  ShownWorkers shown;
  FindCulprits(summary, recorded, shown);

  Workers& timeline = shown.in_timeline;
  TakeFirst(shown.culprits, 1, timeline);
  TakeFirst(shown.suspects, kMaxInTimeline / 4, timeline);
  for (const Finding& finding : summary.verdict.findings) {
    if (finding.kind == FindingKind::kInputBound) continue;
    TakeFirst(finding.workers, std::min(timeline.size() + 1, kMaxInTimeline / 2), timeline);
  }
  TakeFirst(shown.culprits, kMaxInTimeline / 2, timeline);
  std::erase_if(timeline, [&](size_t i) { return !info[i].recorded; });
  const size_t culprits = timeline.size();
  const bool one_role = shown.peers.size() + shown.culprits.size() >= recorded.size();
  TakeEvenly(shown.peers, one_role ? kMaxInTimeline : kMaxInTimeline * 3 / 4, timeline);
  TakeEvenly(recorded, kMaxInTimeline, timeline);
  std::sort(timeline.begin() + culprits, timeline.end(), by_rank);

  Workers by_peak = recorded;
  std::ranges::stable_sort(by_peak, std::greater(),
                           [&](size_t i) { return PeakBytes(summary.workers[i]); });
  by_peak.resize(std::min(by_peak.size(), kHighestPeaks));
  shown.in_memory = timeline;
  TakeFirst(by_peak, kMaxInTimeline + kHighestPeaks, shown.in_memory);

  shown.listed = shown.in_memory;
  TakeFirst(shown.culprits, kMaxListed / 2, shown.listed);
  const auto has_loss = [&](size_t i) {
    return info[i].status != trace::WorkerStatus::kOk || info[i].dropped.total() > 0;
  };
  TakeFirst(Filter(all, has_loss), kMaxListed * 3 / 4, shown.listed);
  TakeEvenly(all, kMaxListed, shown.listed);
  std::ranges::sort(shown.listed, by_rank);
  return shown;
}

}  // namespace profctl::analysis::report

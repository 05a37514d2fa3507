#include "analysis/model/blocking_collectives.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <vector>

#include "analysis/thresholds.h"

namespace profctl::analysis {
namespace {

bool IsOnGpu(const Collective& collective) { return collective.form == Collective::Form::kOnGpu; }

bool IsTransfer(const Collective& collective) {
  return collective.sends || collective.type.operation == trace::Operation::kReceive;
}

bool IsSameBatch(const Collective& a, const Collective& b) {
  return std::abs(a.start_ns - b.start_ns) <= kKernelGapNs;
}

// Whether a collective was ready while the one before still ran, though another member's was not.
// So this GPU computed meanwhile.
bool ShowsOverlap(const WorkerRecords& worker, std::span<const Match> matches) {
  const Collective* before = nullptr;
  for (const Collective& each : worker.collectives | std::views::filter(IsOnGpu)) {
    if (IsTransfer(each)) continue;
    if (before != nullptr && !IsSameBatch(*before, each) &&
        each.start_ns - before->end_ns <= kBackToBackNs &&
        matches[each.match].last_start_ns - each.start_ns > kLeastWaitNs) {
      return true;
    }
    before = &each;
  }
  return false;
}

// The host makes its stream wait for a collective before it calls the next, or the next batch.
// FSDP does that on streams of its own, which only move data, for the two operations that it uses.
void MarkByWaits(std::span<const int64_t> waits_ns, WorkerRecords& worker) {
  const Collective* next = nullptr;
  for (Collective& each : worker.collectives | std::views::filter(IsOnGpu) | std::views::reverse) {
    const auto wait = std::ranges::lower_bound(waits_ns, each.call_ns);
    const bool is_awaited = wait != waits_ns.end() && (next == nullptr || *wait <= next->call_ns);
    const trace::Operation operation = each.type.operation;
    each.blocks_stream =
        (is_awaited || (next != nullptr && IsSameBatch(each, *next) && next->blocks_stream)) &&
        operation != trace::Operation::kAllGather && operation != trace::Operation::kReduceScatter;
    next = &each;
  }
}

}  // namespace

void MarkBlockingCollectives(const StepGrid& grid, std::span<const Match> matches,
                             Records& records) {
  const bool overlaps = std::ranges::any_of(
      grid.workers, [&](size_t index) { return ShowsOverlap(records.workers[index], matches); });
  for (const size_t index : grid.workers) {
    WorkerRecords& worker = records.workers[index];
    std::vector<int64_t> waits_ns;
    for (const Wait& wait : worker.waits) {
      if (wait.type == Wait::Type::kCollective) waits_ns.push_back(wait.end_ns);
    }
    std::ranges::sort(waits_ns);
    MarkByWaits(waits_ns, worker);
    if (!waits_ns.empty()) continue;
    // With no waits recorded, the job's timing decides. A send needs no answer.
    for (Collective& each : worker.collectives) {
      each.blocks_stream = IsTransfer(each) ? !each.sends : !overlaps;
    }
  }
}

}  // namespace profctl::analysis

#include "agent/record/step_archive.h"

#include <algorithm>
#include <utility>

namespace profctl::agent {

void StepArchive::Add(const trace::StepSummary& step, int64_t wait_ns) {
  const trace::StepRun single = RunOf(step, wait_ns);
  steps_.Add(step);
  singles_.Add(single);
  Merge(single, next_fine_);
  if (next_fine_.ns < kFineNs) return;
  fine_.Add(next_fine_);
  Merge(std::exchange(next_fine_, {}), next_coarse_);
  if (next_coarse_.ns >= kCoarseNs) coarse_.Add(std::exchange(next_coarse_, {}));
}

std::vector<trace::StepSummary> StepArchive::Latest(size_t count, int64_t from_ns,
                                                    int64_t until_ns) const {
  uint64_t end = singles_.count();
  const std::vector<trace::StepRun> singles = singles_.Read(0, end);
  size_t wanted = 0;
  for (const trace::StepRun& step : singles) {
    const bool is_late = step.start_ns + step.ns > until_ns;
    end -= is_late ? 1 : 0;
    wanted += !is_late && step.start_ns >= from_ns ? 1 : 0;
  }
  return steps_.Read(end - std::min(wanted, count), end);
}

trace::StepHistory StepArchive::History() const {
  const std::vector<trace::StepRun> tiers[] = {coarse_.Read(), fine_.Read(), singles_.Read(), {}};
  trace::StepHistory history;
  for (size_t tier = 0; tier + 1 < std::size(tiers); ++tier) {
    const std::vector<trace::StepRun>& finer = tiers[tier + 1];
    for (const trace::StepRun& run : tiers[tier]) {
      if (!finer.empty() && run.start_ns >= finer.front().start_ns) break;
      if (history.empty() || run.start_ns >= history.back().start_ns + history.back().ns) {
        history.push_back(run);
      }
    }
  }
  return history;
}

}  // namespace profctl::agent

#include "analysis/verdict/suspects.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "analysis/verdict/quantiles.h"

namespace profctl::analysis {

std::vector<Peers> GroupPeers(const trace::CaptureInfo& info, const Schedule& schedule) {
  std::map<std::tuple<std::string_view, std::string_view, uint64_t>, size_t> indices;
  std::vector<Peers> groups;
  for (size_t row = 0; row < schedule.grid().rows(); ++row) {
    const trace::WorkerInfo& worker = info.workers[schedule.grid().workers[row]];
    const auto [entry, added] = indices.try_emplace(
        {worker.job, worker.role, worker.role.empty() ? schedule.TransferPattern(row) : 0},
        groups.size());
    if (added) groups.emplace_back();
    groups[entry->second].push_back(row);
  }
  return groups;
}

void Search::Add(Suspect suspect) {
  if (suspect.cuts.empty()) return;
  suspect.ApplyFix(work);
  suspects.push_back(std::move(suspect));
}

int64_t Search::OfStep(double share) const {
  return std::max<int64_t>(Scale(schedule.mean_step_ns(), share), 1);
}

std::vector<Suspect> FindSuspects(const Milestones& milestones, const Schedule& schedule,
                                  const std::vector<Peers>& groups) {
  Search search{milestones, schedule, groups, schedule.work()};
  const bool has_enough = schedule.grid().columns() >= kEnoughSteps;
  if (has_enough) {
    FindDataWaits(search);
    FindSlowTransfers(search);
  }
  FindLastingFaults(search);
  if (has_enough) FindPassingFaults(search);
  return std::move(search.suspects);
}

}  // namespace profctl::analysis

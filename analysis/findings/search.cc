#include "analysis/findings/search.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "analysis/quantiles.h"

namespace profctl::analysis {
namespace {

struct Transfers {
  std::string pattern;  // A letter for each send and receive, in order.
  std::set<uint32_t> channels;
};

Transfers ListTransfers(const JobModel& model, size_t row) {
  Transfers transfers;
  for (const auto [channel, sends] : model.rows[row].transfers) {
    transfers.pattern += sends ? 's' : 'r';
    transfers.channels.insert(channel);
  }
  return transfers;
}

}  // namespace

int64_t Suspect::UsualExcessNs() const {
  std::vector<int64_t> sizes_ns;
  sizes_ns.reserve(examples.size());
  for (const Example& example : examples) sizes_ns.push_back(example.excess_ns);
  return sizes_ns.empty() ? 0 : LowerMedian(std::move(sizes_ns));
}

double Suspect::CutNsPerWorker() const {
  double ns = 0;
  for (const Cut& cut : cuts) ns += static_cast<double>(cut.ns);
  return ns / static_cast<double>(finding.workers.size());
}

std::vector<Peers> GroupPeers(const JobModel& model) {
  std::map<std::tuple<std::string_view, std::string_view, std::string>, size_t> indices;
  std::vector<Peers> groups;
  std::set<std::pair<size_t, uint32_t>> used;  // A group, and a channel of one of its rows.
  for (size_t row = 0; row < model.rows.size(); ++row) {
    const trace::WorkerInfo& worker = model.info().workers[model.grid.workers[row]];
    const auto [pattern, channels] = ListTransfers(model, row);
    const auto [entry, added] = indices.try_emplace(
        {worker.job, worker.role, worker.role.empty() ? pattern : ""}, groups.size());
    if (added) groups.push_back({.has_transfers = !pattern.empty()});
    groups[entry->second].rows.push_back(row);
    for (const uint32_t channel : channels) {
      groups[entry->second].exchanges |= !used.emplace(entry->second, channel).second;
    }
  }
  return groups;
}

std::vector<Pipeline> FindPipelines(const JobModel& model, const std::vector<Peers>& groups) {
  std::map<std::string_view, Pipeline> by_job;
  for (const Peers& group : groups) {
    const trace::WorkerInfo& worker = model.info().workers[model.grid.workers[group.rows[0]]];
    if (group.has_transfers) by_job[worker.job].push_back(&group);
  }
  std::vector<Pipeline> pipelines;
  for (const auto& [job, stages] : by_job) {
    // Neighbouring stages with the same order of transfers are one group, of a larger size.
    std::set<size_t> sizes;
    for (const Peers* stage : stages) {
      if (!stage->exchanges) sizes.insert(stage->rows.size());
    }
    if (stages.size() > 1 && sizes.size() <= 1) pipelines.push_back(stages);
  }
  return pipelines;
}

void Search::Add(Suspect suspect) {
  if (suspect.cuts.empty()) return;
  suspect.ApplyFix(work);
  suspects.push_back(std::move(suspect));
}

int64_t Search::OfStep(double share) const {
  return std::max<int64_t>(Scale(model.mean_step_ns, share), 1);
}

int64_t Search::Left(const Piece& piece) const {
  return std::max<int64_t>(piece.ns - (model.graph.work()[piece.node] - work[piece.node]), 0);
}

std::vector<Side> Search::OwnSides(std::span<const size_t> rows) const {
  const GpuDetail gpu = model.rows[rows[0]].gpu;
  const bool shows_gpus =
      gpu >= GpuDetail::kCollectives &&
      std::ranges::all_of(rows, [&](size_t row) { return model.rows[row].gpu == gpu; });
  return shows_gpus ? std::vector{Side::kDevice, Side::kHost} : std::vector{Side::kHost};
}

}  // namespace profctl::analysis

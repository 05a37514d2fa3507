#include "convert/export/flow_ids.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "trace/model/collective.h"
#include "trace/stats/gpu_launches.h"

namespace profctl::trace {
namespace {

uint64_t Hash(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

template <typename Number>
uint64_t Hash(std::span<const Number> numbers) {
  return Hash({reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()});
}

}  // namespace

FlowIds::FlowIds(std::span<const WorkerInfo> workers) : workers_(workers.size()) {
  std::map<std::string_view, std::vector<size_t>> jobs;
  for (size_t i = 0; i < workers.size(); ++i) {
    if (workers[i].recorded) jobs[workers[i].job].push_back(i);
  }
  for (const auto& [name, indices] : jobs) AddJob(indices.front(), indices, workers);
}

void FlowIds::AddJob(uint64_t job, std::span<const size_t> indices,
                     std::span<const WorkerInfo> workers) {
  if (indices.size() < 2) return;
  std::map<int32_t, size_t> by_rank;
  for (const size_t i : indices) {
    // The same rank twice means two jobs under one name.
    if (workers[i].rank >= 0 && !by_rank.emplace(workers[i].rank, i).second) return;
  }
  std::set<std::pair<std::string_view, uint64_t>> known;
  for (const size_t i : indices) {
    workers_[i].job = job;
    workers_[i].rank = workers[i].rank;
    for (const auto& [group, listed] : workers[i].groups) {
      std::vector<int32_t> ranks = listed.Expand();
      std::ranges::sort(ranks);
      const uint64_t members = Hash<int32_t>(ranks);
      if (!known.emplace(group, members).second) continue;
      // One member's definition serves them all.
      for (const int32_t rank : ranks) {
        if (const auto member = by_rank.find(rank); member != by_rank.end()) {
          workers_[member->second].members.emplace(group, members);
        }
      }
    }
  }
}

std::optional<uint64_t> FlowIds::OfLaunch(const EventBatch& batch, const Event& event) {
  const std::optional<int64_t> correlation = ReadCorrelation(event);
  if (!correlation) return std::nullopt;
  const uint64_t series[] = {batch.worker};
  return Hash<uint64_t>(series) + static_cast<uint64_t>(*correlation);
}

std::optional<Flow> FlowIds::Of(const EventBatch& batch, const Event& collective) const {
  const Worker& worker = workers_[batch.worker];
  if (!worker.job) return std::nullopt;
  const std::optional<std::string_view> group = collective.args.Find<std::string_view>(kGroupArg);
  const std::optional<int64_t> sequence = collective.args.Find<int64_t>(kSequenceArg);
  if (!group || !sequence || *sequence < 0) return std::nullopt;

  Transfer transfer;
  uint64_t members = 0;
  const std::optional<int64_t> peer = collective.args.Find<int64_t>(kPeerArg);
  if (peer) {
    if (worker.rank < 0 || *peer < 0) return std::nullopt;
    transfer = Transfer::Of(CollectiveType::Of(batch.names[collective.name].text).operation,
                            worker.rank, *peer);
  } else if (const auto defined = worker.members.find(*group); defined != worker.members.end()) {
    members = defined->second;
  }
  // The series that the sequence number counts in.
  const uint64_t series[] = {*worker.job, Hash(*group), members,
                             static_cast<uint64_t>(transfer.sender),
                             static_cast<uint64_t>(transfer.receiver)};
  // The sequence number is added, not hashed, so two ids of one series never collide.
  return Flow{Hash<uint64_t>(series) + static_cast<uint64_t>(*sequence), peer && !transfer.sends};
}

}  // namespace profctl::trace

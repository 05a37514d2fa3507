#include "trace/steps/step_list.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <string_view>

#include "absl/hash/hash.h"

namespace profctl::trace {
namespace {

// More would cost memory and add little.
constexpr size_t kMaxListedCollectives = 4096;

}  // namespace

int64_t CallTimeNs(const Event& collective) {
  const int64_t queued_ns = collective.args.Find<int64_t>(kQueuedArg).value_or(0);
  return collective.start_ns - std::max<int64_t>(0, std::min(queued_ns, collective.start_ns));
}

const ListedStep* StepList::At(int64_t ns) const {
  const auto after = std::ranges::upper_bound(steps, ns, {}, &ListedStep::start_ns);
  return after == steps.begin() ? nullptr : &*std::prev(after);
}

void StepList::AddCollective(const Event& event) {
  const std::optional<int64_t> sequence = event.args.Find<int64_t>(kSequenceArg);
  // A send and its receive need not be in the same step.
  if (!sequence || event.cut_start || event.args.Find<int64_t>(kPeerArg)) return;
  if (collectives.size() == kMaxListedCollectives) collectives.pop_front();
  collectives.emplace_back(absl::HashOf(event.args.Find<std::string_view>(kGroupArg), *sequence),
                           CallTimeNs(event));
}

std::optional<int64_t> Elect(const std::map<int64_t, size_t>& votes) {
  if (votes.empty()) return std::nullopt;
  const auto merit = [](const auto& each) { return std::pair(each.second, -std::abs(each.first)); };
  return std::ranges::max_element(votes, {}, merit)->first;
}

void StepsOfCollectives::Add(const StepList& worker, int64_t shift) {
  for (const auto& [id, ns] : worker.collectives) {
    if (const ListedStep* step = worker.At(ns)) steps_.try_emplace(id, step->number + shift);
  }
}

std::optional<int64_t> StepsOfCollectives::ShiftOf(const StepList& worker) const {
  std::map<int64_t, size_t> votes;
  for (const auto& [id, ns] : worker.collectives) {
    const ListedStep* step = worker.At(ns);
    const auto known = steps_.find(id);
    if (step != nullptr && known != steps_.end()) ++votes[known->second - step->number];
  }
  return Elect(votes);
}

}  // namespace profctl::trace

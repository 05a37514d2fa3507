#include "analysis/verdict/schedule.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "trace/stats/durations.h"

namespace profctl::analysis {
namespace {

// In the others, one member does more than the rest.
bool IsSymmetric(std::string_view given) {
  const std::string name = absl::AsciiStrToLower(given);
  const auto has = [&name](std::string_view part) { return absl::StrContains(name, part); };
  if (has("all") || (has("reduce") && has("scatter"))) return true;
  return !has("broadcast") && !has("bcast") && !has("gather") && !has("scatter") && !has("reduce");
}

// A backend's thread may start a collective the moment that the one before is done, and not say
// when it was asked for. That was some time since the one before was.
void Unqueue(std::deque<Collective>& collectives) {
  constexpr int64_t kAtOnceNs = 50'000;
  const Collective* before = nullptr;
  for (Collective& collective : collectives) {
    if (!collective.overlaps) continue;
    const int64_t pause_ns = before != nullptr ? collective.start_ns - before->end_ns : -1;
    if (!collective.has_call_time && pause_ns >= 0 && pause_ns <= kAtOnceNs) {
      collective.start_ns = before->start_ns;
    }
    before = &collective;
  }
}

}  // namespace

Schedule::Schedule(Milestones& milestones, const StepGrid& grid)
    : grid_(grid), patterns_(grid.rows()) {
  absl::flat_hash_map<std::pair<uint32_t, int64_t>, uint32_t> match_ids;
  absl::flat_hash_map<uint16_t, bool> symmetric;
  std::vector<Match> matches;
  std::vector<Node> nodes;
  for (uint32_t row = 0; row < grid.rows(); ++row) {
    std::deque<Collective> collectives =
        std::exchange(milestones.workers[grid.workers[row]].collectives, {});
    std::ranges::stable_sort(collectives, {}, &Collective::start_ns);
    Unqueue(collectives);
    std::ranges::stable_sort(collectives, {}, &Collective::start_ns);
    auto next = std::ranges::lower_bound(collectives, grid.steps[row].front().start_ns, {},
                                         &Collective::start_ns);
    for (size_t column = 0; column < grid.columns(); ++column) {
      const Step& step = grid.steps[row][column];
      nodes = {{.time_ns = step.start_ns, .row = row, .type = Type::kStepStart}};
      for (; next != collectives.end() && next->start_ns < step.end_ns; ++next) {
        const auto [id, added] =
            match_ids.try_emplace({next->channel, next->sequence}, matches.size());
        const Channel& channel = milestones.channels[next->channel];
        if (added) matches.push_back({.members = static_cast<uint32_t>(channel.members)});
        if (added) channels_.push_back(next->channel);
        Match& match = matches[id->second];
        ++match.arrivals;
        if (!next->sends) {
          match.first_departure_ns = std::min(match.first_departure_ns,
                                              next->end_ns + (2 * ErrorNs(milestones.info, row)));
        }
        if (next->start_ns >= match.last_arrival_ns) {
          std::tie(match.last_arrival_ns, match.last_row) = std::pair(next->start_ns, row);
        }
        if (channel.is_transfer && column == grid.columns() / 2) {
          patterns_[row] = (patterns_[row] * 31) + (next->sends ? 1 : 2);
        }

        const auto [known, is_new] = symmetric.try_emplace(next->name);
        if (is_new) known->second = IsSymmetric(milestones.name(next->name));
        const bool overlaps = next->overlaps || next->end_ns > step.end_ns;
        Node node{next->start_ns, id->second, row, next->name, Type::kArrival, overlaps};
        nodes.push_back(node);
        if (next->end_ns > step.end_ns) continue;
        if (next->is_kernel)
          nodes.push_back({next->awaited_ns, id->second, row, next->name, Type::kAwait});
        node.time_ns = next->end_ns;
        node.type = overlaps ? Type::kCompletion : Type::kDeparture;
        // Compute hides a part of a kernel's transfer, and a wrong clock would add waiting to any.
        node.is_comparable = known->second && !next->is_kernel && !grid.has_wall_clock;
        nodes.push_back(node);
      }
      nodes.push_back({.time_ns = step.end_ns, .row = row, .type = Type::kStepEnd});
      AddCell(nodes);
    }
  }
  cell_begins_.push_back(nodes_.size());
  match_ids = {};
  for (Node& node : nodes_) {
    if (!node.is_comparable) continue;
    // Waiting would pass for transfer where a member is not in the capture, or is matched wrongly.
    const Match& match = matches[node.match];
    node.is_comparable = match.arrivals >= std::max(match.members, 2U) &&
                         match.first_departure_ns > match.last_arrival_ns;
  }
  Order(matches, milestones.info);
  Measure();
}

int64_t Schedule::ErrorNs(const trace::CaptureInfo& info, size_t row) const {
  return std::clamp<int64_t>(info.workers[grid_.workers[row]].clock.error_ns, 0,
                             trace::kMaxTimeNs / 4);
}

void Schedule::AddCell(std::vector<Node>& nodes) {
  std::ranges::stable_sort(nodes, {}, [](const Node& node) {
    return std::pair(node.time_ns, node.type == Type::kStepStart || node.type == Type::kStepEnd);
  });
  const auto last = std::ranges::find(nodes.rbegin(), nodes.rend(), Type::kCompletion, &Node::type);
  if (last != nodes.rend()) {
    std::find_if(last.base(), nodes.end(), [](const Node& node) {
      return node.is_own() && !node.overlaps;
    })->awaits_completion = true;
  }
  cell_begins_.push_back(nodes_.size());
  nodes_.insert(nodes_.end(), nodes.begin(), nodes.end());
}

// By time, so that the root of a broadcast, which leaves early, does not depend on those who come
// later. But a departure that only the clocks' error puts before the last arrival comes after it.
void Schedule::Order(const std::vector<Match>& matches, const trace::CaptureInfo& info) {
  using Next = std::tuple<int64_t, bool, uint32_t>;  // The time, whether it was put off, the node.
  std::priority_queue<Next, std::vector<Next>, std::greater<>> queue;
  for (size_t row = 0; row < grid_.rows(); ++row) {
    queue.emplace(nodes_[Begin({row, 0})].time_ns, false, Begin({row, 0}));
  }
  std::vector<uint32_t> arrived(matches.size());
  order_.reserve(nodes_.size());
  while (!queue.empty()) {
    const auto [time_ns, was_put_off, index] = queue.top();
    queue.pop();
    const Node& node = nodes_[index];
    if (!node.is_own() && !was_put_off) {
      const Match& match = matches[node.match];
      if (arrived[node.match] < match.arrivals &&
          match.last_arrival_ns - node.time_ns <=
              ErrorNs(info, node.row) + ErrorNs(info, match.last_row)) {
        queue.emplace(std::max(time_ns, match.last_arrival_ns), true, index);
        continue;
      }
    }
    // Only collectives that are matched wrongly wait for each other in a circle.
    if (was_put_off && arrived[node.match] < matches[node.match].arrivals) {
      nodes_[index].is_comparable = false;
    }
    if (node.type == Type::kArrival) ++arrived[node.match];
    order_.push_back(index);
    if (index + 1 < nodes_.size() && nodes_[index + 1].row == node.row) {
      queue.emplace(std::max(time_ns, nodes_[index + 1].time_ns), false, index + 1);
    }
  }
}

template <typename TimeOf>
std::vector<int64_t> Schedule::Replay(const TimeOf& time_of) const {
  std::vector<int64_t> last_ns(grid_.rows());
  for (size_t row = 0; row < grid_.rows(); ++row) last_ns[row] = nodes_[Begin({row, 0})].time_ns;
  // A worker's overlapping collectives queue behind each other.
  std::vector<int64_t> completed_ns = last_ns;
  std::vector<int64_t> completed_members_ns = last_ns;
  std::vector<int64_t> members_ns(channels_.size());
  for (const uint32_t index : order_) {
    const Node& node = nodes_[index];
    int64_t& previous_ns =
        node.type == Type::kCompletion ? completed_ns[node.row] : last_ns[node.row];
    Ready ready{previous_ns, previous_ns, previous_ns};
    if (!node.is_own()) {
      ready.members_ns = members_ns[node.match];
      ready.at_ns = std::max(previous_ns, ready.members_ns);
    } else if (node.awaits_completion) {
      ready.members_ns = completed_members_ns[node.row];
      ready.at_ns = std::max(previous_ns, completed_ns[node.row]);
    }
    previous_ns = time_of(index, ready);
    if (node.type == Type::kArrival) {
      members_ns[node.match] = std::max(members_ns[node.match], previous_ns);
    }
    if (node.type == Type::kCompletion) completed_members_ns[node.row] = ready.members_ns;
  }
  return last_ns;
}

void Schedule::Measure() {
  work_.resize(nodes_.size());
  times_.resize(grid_.rows());
  std::vector<bool> in_step(grid_.rows());
  Replay([&](size_t index, const Ready& ready) {
    const Node& node = nodes_[index];
    work_[index] = node.time_ns - ready.at_ns;
    WorkerSteps& times = times_[node.row];
    if (node.type == Type::kCompletion) return node.time_ns;
    const int64_t own_ns = node.is_own() ? work_[index] : 0;
    const int64_t held_ns = node.time_ns - ready.since_ns - own_ns;
    const int64_t waiting_ns = std::clamp<int64_t>(ready.members_ns - ready.since_ns, 0, held_ns);
    times.use.waiting_ns += waiting_ns;
    times.use.transfer_ns += held_ns - waiting_ns;
    (in_step[node.row] ? times.use.compute_ns : times.use.idle_ns) += own_ns;
    if (in_step[node.row]) {
      StepTimes& step = times.steps.back();
      step.end_ns = node.time_ns;
      step.own_ns += own_ns;
      step.waiting_ns += waiting_ns;
      step.transfer_ns += held_ns - waiting_ns;
    }
    if (node.type == Type::kStepStart) times.steps.push_back({node.time_ns, node.time_ns});
    if (node.type == Type::kStepStart || node.type == Type::kStepEnd) {
      in_step[node.row] = node.type == Type::kStepStart;
    }
    return node.time_ns;
  });
  std::vector<int64_t> spans_ns;
  spans_ns.reserve(grid_.rows());
  for (const std::vector<Step>& steps : grid_.steps) {
    spans_ns.push_back(steps.back().end_ns - steps.front().start_ns);
  }
  std::ranges::sort(spans_ns);
  mean_step_ns_ = spans_ns[spans_ns.size() / 2] / static_cast<int64_t>(grid_.columns());
}

int64_t Schedule::GainNs(const Work& work) const {
  const std::vector<int64_t> ends_ns = Replay([&work](size_t index, const Ready& ready) {
    return trace::SaturatingAdd(ready.at_ns, work[index]);
  });
  // Workers that wait for each other all gain alike, and any others gain nothing.
  int64_t gain_ns = 0;
  for (size_t row = 0; row < grid_.rows(); ++row) {
    gain_ns =
        std::max(gain_ns, grid_.steps[row].back().end_ns - std::max<int64_t>(ends_ns[row], 0));
  }
  return gain_ns / static_cast<int64_t>(grid_.columns());
}

}  // namespace profctl::analysis

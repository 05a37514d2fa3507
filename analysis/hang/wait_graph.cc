#include "analysis/hang/wait_graph.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "analysis/hang/thresholds.h"
#include "trace/model/collective.h"

namespace profctl::analysis {
namespace {

using trace::Milestone;

// Bounds the graph's size, since a file may name any number of groups, each of all ranks.
constexpr size_t kMaxPlaces = 1 << 22;

std::optional<int64_t> InsideNs(const Member& member, const Milestone& collective) {
  if (collective.inside) return collective.age_ns;
  const trace::OpenSpan* wait = member.WaitFor(collective);
  return wait != nullptr ? std::optional(wait->age_ns) : std::nullopt;
}

// Whether a member may be waiting for the result of a call that has returned. A send may have gone
// into a buffer, and a backend's own range lasts until the work is done.
bool MayAwait(const Member& member, const Milestone& left, trace::CollectiveType type) {
  const trace::WorkerInfo& worker = *member.worker;
  const bool is_queued = type.end == trace::SpanEnd::kQueued;
  const bool sends = left.peer >= 0 && type.operation == trace::Operation::kSend;
  if (type.end == trace::SpanEnd::kLate || (sends && !is_queued)) return false;
  // A wait that names no collective may be for any that is queued on the device.
  if (is_queued && std::ranges::count(member.open_waits, -1, &trace::OpenSpan::number) > 0) {
    return true;
  }
  if (worker.step && !worker.step->inside) return false;
  return left.exit_age_ns - member.stalled_ns <= ThresholdsOf(worker, &left).wait_ns;
}

const Wait* Longer(const Wait* a, const Wait* b) {
  return a == nullptr || (b != nullptr && b->longest_ns > a->longest_ns) ? b : a;
}

}  // namespace

bool Sends(const Milestone& collective) {
  return collective.peer >= 0 &&
         trace::CollectiveType::Of(collective.name).operation == trace::Operation::kSend;
}

WaitGraph::WaitGraph(const Membership& membership)
    : members_(membership.members().size()), nodes_(members_), wait_of_(members_) {
  // The collectives, keyed by group, sender and receiver.
  std::map<std::tuple<std::string_view, int64_t, int64_t>, std::vector<Entry>> series;
  std::map<std::string_view, trace::CollectiveType> types;
  for (size_t i = 0; i < members_; ++i) {
    if (!membership[i].answered()) continue;
    for (const Milestone& each : membership[i].worker->collectives) {
      const auto [known, is_new] = types.try_emplace(each.name);
      if (is_new) known->second = trace::CollectiveType::Of(each.name);
      const trace::CollectiveType type = known->second;
      const trace::Transfer transfer =
          each.peer >= 0 ? trace::Transfer::Of(type.operation, membership[i].rank, each.peer)
                         : trace::Transfer();
      series[{each.group, transfer.sender, transfer.receiver}].push_back(
          {i, &each, type, InsideNs(membership[i], each)});
    }
  }
  size_t places = 0;
  for (auto& [key, entries] : series) {
    const auto& [group, sender, receiver] = key;
    const Milestone& any = *entries[0].collective;
    Members expected = any.peer < 0 ? membership.OfGroup(any.group) : Members();
    for (const int64_t rank : {sender, receiver}) {
      if (const auto member = membership.Find(static_cast<int32_t>(rank)))
        expected.push_back(*member);
    }
    places += expected.size();
    if (places > kMaxPlaces) break;
    AddSeries(membership, std::move(entries), expected);
  }
}

void WaitGraph::AddSeries(const Membership& membership, std::vector<Entry> entries,
                          const Members& expected) {
  std::ranges::stable_sort(entries, {}, [](const Entry& each) { return each.collective->number; });
  absl::flat_hash_set<size_t> entered;
  // A worker may report a series twice, because long group names are truncated.
  std::erase_if(entries, [&](const Entry& each) { return !entered.insert(each.member).second; });
  Members behind;
  Members absent;
  for (const size_t member : expected) {
    if (entered.contains(member)) continue;
    (membership[member].unknown() ? absent : behind).push_back(member);
  }
  const bool all_began =
      std::ranges::none_of(behind, [&](size_t i) { return membership[i].answered(); });
  // A rank of which nothing is known is suspected only if all the others are there.
  if (all_began && entries[0].inside_ns) behind.insert(behind.end(), absent.begin(), absent.end());

  std::optional<size_t> lower;
  const size_t first_node = nodes_.size();
  for (auto level = entries.begin(); level != entries.end();) {
    const size_t node = nodes_.size();
    nodes_.emplace_back();
    for (const size_t member : std::exchange(behind, {})) Link(node, member);
    if (lower && !nodes_[*lower].out.empty()) Link(node, *lower);

    std::map<std::string_view, Wait> by_name;
    // Names with a real wait. The others matter only for a mismatch.
    std::set<std::string_view> awaited;
    const int64_t number = level->collective->number;
    for (; level != entries.end() && level->collective->number == number; ++level) {
      const auto& [member, collective, type, inside_ns] = *level;
      const bool returns_at_once = type.end == trace::SpanEnd::kQueued;
      behind.push_back(member);
      // A call that has returned counts as finished, unless some rank is known to be behind.
      const bool is_ahead = lower || (returns_at_once && !all_began);
      const bool waits = inside_ns || (is_ahead && MayAwait(membership[member], *collective, type));
      if (!waits && !returns_at_once) continue;
      const int64_t ns = inside_ns.value_or(membership[member].stalled_ns);
      Wait& wait = by_name.try_emplace(collective->name, Wait{collective, {}, ns, ns, !inside_ns})
                       .first->second;
      wait.members.push_back(member);
      wait.longest_ns = std::max(wait.longest_ns, ns);
      wait.shortest_ns = std::min(wait.shortest_ns, ns);
      if (waits) awaited.insert(collective->name);
    }
    std::vector<const Wait*> sides;
    for (auto& [name, wait] : by_name) {
      sides.push_back(&waits_.emplace_back(std::move(wait)));
      if (awaited.contains(name)) AddWait(*sides.back(), node);
    }
    if (sides.size() > 1 && sides[0]->collective->peer < 0) mismatches_.push_back(std::move(sides));
    lower = node;
  }
  for (size_t node = nodes_.size() - 1; node > first_node; --node) {
    nodes_[node - 1].longest = Longer(nodes_[node - 1].longest, nodes_[node].longest);
  }
}

void WaitGraph::AddWait(const Wait& wait, size_t node) {
  nodes_[node].longest = Longer(nodes_[node].longest, &wait);
  const bool is_kept = !nodes_[node].out.empty();
  for (const size_t member : wait.members) {
    const Wait*& chosen = wait_of_[member];
    const bool was_kept = WaitsForAnyone(member);
    if (chosen == nullptr ||
        (is_kept != was_kept ? is_kept : wait.longest_ns < chosen->longest_ns)) {
      chosen = &wait;
    }
    if (is_kept) Link(member, node);
  }
}

void WaitGraph::Link(size_t from, size_t to) {
  nodes_[from].out.push_back(to);
  nodes_[to].in.push_back(from);
}

bool WaitGraph::WaitsForAnyone(size_t member) const { return !nodes_[member].out.empty(); }

std::vector<size_t> WaitGraph::FinishingOrder() const {
  std::vector<size_t> order;
  std::vector<bool> seen(nodes_.size());
  std::vector<std::pair<size_t, size_t>> path;  // A node, and its next edge.
  for (size_t start = 0; start < nodes_.size(); ++start) {
    if (seen[start]) continue;
    seen[start] = true;
    path.emplace_back(start, 0);
    while (!path.empty()) {
      auto& [node, edge] = path.back();
      if (edge == nodes_[node].out.size()) {
        order.push_back(node);
        path.pop_back();
      } else if (const size_t next = nodes_[node].out[edge++]; !seen[next]) {
        seen[next] = true;
        path.emplace_back(next, 0);
      }
    }
  }
  return order;
}

// Kosaraju's strongly connected components.
std::vector<Members> WaitGraph::Roots() const {
  const size_t none = nodes_.size();
  std::vector<size_t> component(nodes_.size(), none);
  std::vector<Members> roots;
  const std::vector<size_t> order = FinishingOrder();
  for (const size_t start : std::views::reverse(order)) {
    if (component[start] != none) continue;
    component[start] = start;
    std::vector<size_t> found = {start};
    for (size_t i = 0; i < found.size(); ++i) {
      for (const size_t next : nodes_[found[i]].in) {
        if (component[next] != none) continue;
        component[next] = start;
        found.push_back(next);
      }
    }
    const auto stays = [&](size_t node) {
      return std::ranges::all_of(nodes_[node].out,
                                 [&](size_t to) { return component[to] == start; });
    };
    if (!std::ranges::all_of(found, stays)) continue;
    std::erase_if(found, [this](size_t node) { return node >= members_; });
    std::ranges::sort(found);
    if (!found.empty()) roots.push_back(std::move(found));
  }
  std::ranges::sort(roots);
  return roots;
}

const Wait* WaitGraph::LongestWaitFor(const Members& members) const {
  const Wait* longest = nullptr;
  for (const size_t member : members) {
    for (const size_t node : nodes_[member].in) longest = Longer(longest, nodes_[node].longest);
  }
  return longest;
}

Members WaitGraph::HeldUpBy(const Members& members) const {
  absl::flat_hash_set<size_t> seen(members.begin(), members.end());
  std::vector<size_t> pending = members;
  Members held;
  while (!pending.empty()) {
    const size_t node = pending.back();
    pending.pop_back();
    for (const size_t next : nodes_[node].in) {
      if (!seen.insert(next).second) continue;
      pending.push_back(next);
      if (next < members_) held.push_back(next);
    }
  }
  std::ranges::sort(held);
  return held;
}

}  // namespace profctl::analysis

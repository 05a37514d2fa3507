#include "analysis/report/stack_tree.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "analysis/report/page_values.h"
#include "trace/stats/durations.h"
#include "trace/stats/instants.h"

namespace profctl::analysis::report {
namespace {

constexpr size_t kMaxNodesOfSide = 100'000;
constexpr size_t kMaxWritten = 4000;

}  // namespace

StackTree::StackTree(const Summary& summary, const ShownWorkers& shown)
    : sides_(summary.workers.size()), nodes_(1) {
  const auto sampled = [&](size_t worker) { return summary.workers[worker].samples > 0; };
  if (!shown.rotates && std::ranges::any_of(shown.suspects, sampled) &&
      std::ranges::any_of(shown.peers, sampled)) {
    for (const size_t worker : shown.suspects) sides_[worker] = 0;
    for (const size_t worker : shown.peers) sides_[worker] = 1;
  } else {
    for (size_t worker = 0; worker < sides_.size(); ++worker) {
      if (sampled(worker)) sides_[worker] = 0;
    }
  }
  for (const size_t worker : Workers()) ++sizes_[*sides_[worker]];
}

std::vector<size_t> StackTree::Workers() const {
  std::vector<size_t> workers;
  for (size_t worker = 0; worker < sides_.size(); ++worker) {
    if (sides_[worker]) workers.push_back(worker);
  }
  return workers;
}

void StackTree::Add(const trace::EventBatch& batch) {
  const std::optional<size_t> side = sides_[batch.worker];
  if (!side) return;
  std::vector<int64_t> by_name(batch.names.size());
  for (const trace::Event& event : batch.events) {
    if (batch.names[event.name].kind != trace::Kind::kSample) continue;
    by_name[event.name] = trace::SaturatingAdd(by_name[event.name], trace::ReadDurationNs(event));
  }
  for (size_t i = 0; i < by_name.size(); ++i) {
    if (by_name[i] > 0) AddStack(batch.names[i].text, *side, by_name[i]);
  }
}

void StackTree::AddStack(std::string_view stack, size_t side, int64_t ns) {
  size_t node = 0;
  nodes_[node].ns[side] = trace::SaturatingAdd(nodes_[node].ns[side], ns);
  const std::vector<std::string_view> frames = trace::SplitStack(stack);
  for (const std::string_view frame : std::views::reverse(frames)) {
    const std::string_view name = ClipName(frame);
    if (const auto child = nodes_[node].children.find(name); child != nodes_[node].children.end()) {
      node = child->second;
    } else if (nodes_added_[side]++ < kMaxNodesOfSide) {
      nodes_[node].children.emplace(name, nodes_.size());
      nodes_.push_back({node, std::string(name)});
      node = nodes_.size() - 1;
    } else {
      overflowed_ = true;
      return;
    }
    nodes_[node].ns[side] = trace::SaturatingAdd(nodes_[node].ns[side], ns);
  }
}

int64_t StackTree::MeanNs(size_t node, size_t side) const {
  return nodes_[node].ns[side] / std::max<int64_t>(sizes_[side], 1);
}

void StackTree::Write(JsonWriter& json) const {
  // A parent is at least as heavy as its child, and was added before it, so it stays ahead.
  std::vector<size_t> order(nodes_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t node) { return std::max(MeanNs(node, 0), MeanNs(node, 1)); });
  order.resize(std::min(order.size(), kMaxWritten));

  json.BeginObject().Key("sizes").BeginArray().Value(sizes_[0]).Value(sizes_[1]).End();
  json.Field("thinned", overflowed_ || order.size() < nodes_.size()).Key("nodes").BeginArray();
  std::vector<size_t> places(nodes_.size());
  for (size_t place = 0; const size_t node : order) {
    places[node] = place++;
    json.BeginArray().Value(places[nodes_[node].parent]).Value(PageText(nodes_[node].name));
    json.Value(MeanNs(node, 0)).Value(MeanNs(node, 1)).End();
  }
  json.End().End();
}

}  // namespace profctl::analysis::report

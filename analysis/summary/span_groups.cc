#include "analysis/summary/span_groups.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "trace/model/gpu.h"
#include "trace/model/op_keys.h"
#include "trace/stats/instants.h"
#include "trace/stats/op_detail.h"

namespace profctl::analysis {
namespace {

using trace::Event;
using trace::EventBatch;
using trace::Kind;

bool IsCharged(Kind kind) { return kind == Kind::kSample || kind == Kind::kAllocation; }

uint64_t SortKey(const trace::OpRow& row, SortBy sort) {
  switch (sort) {
    case SortBy::kTotal:
      return row.total_ns;
    case SortBy::kSelf:
      return row.self_ns;
    case SortBy::kMean:
      return row.mean_ns;
    case SortBy::kMin:
      return row.min_ns;
    case SortBy::kMax:
      return row.max_ns;
    case SortBy::kCount:
      break;
  }
  return row.count;
}

}  // namespace

SpanGroups::Charge SpanGroups::Charge::Of(Kind kind, const Event& instant) {
  if (kind == Kind::kSample) return {.samples = 1};
  return {.allocated_bytes = std::max<int64_t>(trace::ReadAllocation(instant).bytes, 0)};
}

void SpanGroups::Charge::Add(const Charge& other) {
  allocated_bytes = trace::SaturatingAdd(allocated_bytes, other.allocated_bytes);
  samples += other.samples;
}

void SpanGroups::Group::AddFlops(const Event& span, uint64_t count) {
  flops = trace::SaturatingAddCounts(flops.value_or(0), count);
  if (span.cut()) return;
  timed_flops += static_cast<double>(count);
  timed_ns += static_cast<double>(span.duration_ns());
}

void SpanGroups::Add(const EventBatch& batch) {
  if (by_ == GroupBy::kOp) {
    AddByOp(batch);
  } else {
    AddRenamed(batch);
  }
}

void SpanGroups::AddByOp(const EventBatch& batch) {
  times_.Add(batch);
  for (const Event& event : batch.events) {
    const trace::Name& name = batch.names[event.name];
    if (IsCharged(name.kind)) [[unlikely]] {
      if (event.parent == trace::kNoName) continue;
      groups_[batch.names[event.parent].text].charge.Add(Charge::Of(name.kind, event));
    } else if (!event.args.empty() && !trace::IsInstant(name.kind)) {
      if (const auto flops = trace::ReadFlops(event.args))
        groups_[name.text].AddFlops(event, *flops);
    }
  }
}

// Gives times_ the same spans, each named by its group.
void SpanGroups::AddRenamed(const EventBatch& batch) {
  renamed_.worker = batch.worker;
  renamed_.names.clear();
  renamed_.events.clear();
  absl::flat_hash_map<const Group*, uint32_t> name_of;
  for (const Event& event : batch.events) {
    const Kind kind = batch.names[event.name].kind;
    if (IsCharged(kind)) {
      if (Charge* charge = open_.Around(batch, event)) charge->Add(Charge::Of(kind, event));
    }
    if (trace::IsInstant(kind) || trace::RunsOnGpu(kind) || kind == trace::Kind::kGpuCollective) {
      continue;
    }
    auto& [key, group] = GroupOf(batch, event);
    group.charge.Add(open_.Take(batch, event));
    if (const auto flops = trace::ReadFlops(event.args)) group.AddFlops(event, *flops);
    const auto [name, added] = name_of.try_emplace(&group, renamed_.names.size());
    if (added) renamed_.names.push_back({Kind::kSpan, key});
    renamed_.events.emplace_back(event).name = name->second;
  }
  times_.Add(renamed_);
}

SpanGroups::Groups::value_type& SpanGroups::GroupOf(const EventBatch& batch, const Event& span) {
  if (by_ == GroupBy::kRank) return *groups_.try_emplace(absl::StrCat(batch.worker)).first;
  std::string_view name = batch.names[span.name].text;
  std::vector<trace::Tensor> inputs;
  if (by_ == GroupBy::kModule) {
    name = span.args.Find<std::string_view>(trace::kModuleArg).value_or("");
  } else if (!span.args.empty()) {
    inputs = trace::ReadOpDetail(span.args).inputs;
  }
  // The key includes the texts' lengths, so no text can pass for another group's.
  std::string key = absl::StrCat(name.size(), ":", name);
  for (const trace::Tensor& input : inputs)
    absl::StrAppend(&key, input.text.size(), ":", input.text);
  // The more groups there are, the shorter a new one's key must be.
  constexpr size_t kKeyBytes = 64 << 20;
  if ((groups_.size() >= trace::OpStats::kMaxNames || key.size() * groups_.size() > kKeyBytes) &&
      !groups_.contains(key)) {
    key = name = trace::OpStats::kOtherNames;
    inputs.clear();
  }
  const auto [entry, added] = groups_.try_emplace(std::move(key));
  if (added) {
    entry->second.name = name;
    for (const trace::Tensor& input : inputs) entry->second.shapes.emplace_back(input.text);
  }
  return *entry;
}

std::vector<GroupRow> SpanGroups::Rows(SortBy sort) const {
  std::vector<GroupRow> rows;
  for (trace::OpRow& times : times_.Rows()) {
    GroupRow& row = rows.emplace_back(std::move(times));
    const auto found = groups_.find(row.times.name);
    if (found == groups_.end()) continue;
    const Group& group = found->second;
    if (by_ != GroupBy::kOp) row.times.name = group.name;
    row.shapes = group.shapes;
    row.flops = group.flops;
    if (group.timed_ns > 0) row.flops_per_second = group.timed_flops * 1e9 / group.timed_ns;
    row.allocated_bytes = group.charge.allocated_bytes;
    row.samples = group.charge.samples;
  }
  std::ranges::sort(rows, [sort](const GroupRow& a, const GroupRow& b) {
    const uint64_t a_key = SortKey(a.times, sort);
    const uint64_t b_key = SortKey(b.times, sort);
    return std::tie(b_key, a.times.name, a.shapes, a.times.top_worker) <
           std::tie(a_key, b.times.name, b.shapes, b.times.top_worker);
  });
  return rows;
}

}  // namespace profctl::analysis

#include "trace/stats/op_stats.h"

#include <algorithm>
#include <tuple>

#include "trace/model/gpu.h"

namespace profctl::trace {

OpStats::Op* OpStats::Find(std::string_view name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  if (ops_.size() >= kMaxNames && name != kOtherNames) return Find(kOtherNames);
  Op& op = ops_.emplace_back(std::string(name));
  return by_name_[op.name] = &op;
}

void OpStats::Add(const EventBatch& batch) {
  slots_.assign(batch.names.size(), {});
  Slot* const slots = slots_.data();
  for (const Event& event : batch.events) {
    Slot& slot = slots[event.name];
    if (slot.op == nullptr) [[unlikely]] {
      if (IsInstant(batch.names[event.name].kind)) continue;
      slot.op = Find(batch.names[event.name].text);
      const Kind kind = batch.names[event.name].kind;
      slot.op->on_gpu &= RunsOnGpu(kind) || kind == Kind::kGpuCollective;
    }
    const int64_t duration_ns = event.duration_ns();
    (event.cut() ? slot.op->cut : slot.op->whole).Add(duration_ns);
    slot.self_ns = SaturatingAdd(slot.self_ns, event.self_ns);
    if (event.has_split) {
      TimeSplit& split = slot.op->split;
      if ((event.preempted_ns | event.blocked_ns) == 0) [[likely]] {
        split.running_ns = SaturatingAdd(split.running_ns, duration_ns);
      } else {
        split.Add(TimeSplit::Of(event));
      }
      slot.op->has_split = true;
    }
  }
  for (const Slot& slot : slots_) {
    if (slot.op == nullptr) continue;
    int64_t& self_ns = self_ns_[{slot.op, batch.worker}];
    self_ns = SaturatingAdd(self_ns, slot.self_ns);
  }
}

std::vector<OpRow> OpStats::Rows() const {
  std::vector<OpRow> rows;
  absl::flat_hash_map<const Op*, size_t> row_of;
  for (const Op& op : ops_) {
    const Durations& known = op.whole.count() > 0 ? op.whole : op.cut;
    row_of[&op] = rows.size();
    rows.push_back({.name = op.name,
                    .count = op.whole.count() + op.cut.count(),
                    .cut = op.cut.count(),
                    .total_ns = SaturatingAdd(op.whole.total_ns(), op.cut.total_ns()),
                    .min_ns = known.min_ns(),
                    .max_ns = std::max(op.whole.max_ns(), op.cut.max_ns()),
                    .p50_ns = known.PercentileNs(50),
                    .p99_ns = known.PercentileNs(99),
                    .mean_ns = known.mean_ns(),
                    .split = op.has_split ? std::optional(op.split) : std::nullopt,
                    .top_self_ns = -1,
                    .on_gpu = op.on_gpu});
  }
  for (const auto& [key, self_ns] : self_ns_) {
    const auto& [op, worker] = key;
    OpRow& row = rows[row_of[op]];
    row.self_ns = SaturatingAdd(row.self_ns, self_ns);
    if (std::tie(self_ns, row.top_worker) > std::tie(row.top_self_ns, worker)) {
      row.top_worker = worker;
      row.top_self_ns = self_ns;
    }
  }
  std::ranges::sort(rows, [](const OpRow& a, const OpRow& b) {
    return std::tie(b.self_ns, a.name) < std::tie(a.self_ns, b.name);
  });
  return rows;
}

}  // namespace profctl::trace

#include "analysis/summary/op_rates.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <variant>

#include "absl/strings/str_cat.h"
#include "trace/model/gpu.h"
#include "trace/model/op_keys.h"
#include "trace/stats/durations.h"
#include "trace/stats/op_cost.h"

namespace profctl::analysis {
namespace {

constexpr size_t kMaxRateRows = 10'000;
constexpr size_t kMaxRateKeyBytes = 2048;

}  // namespace

std::optional<double> RateRow::ShareOfLimit() const {
  if (peak.flops == 0) return std::nullopt;
  return std::max(PerSecond(flops) / peak.flops, PerSecond(bytes) / peak.bytes);
}

std::optional<uint32_t> OpRates::FindRow(const trace::EventBatch& batch,
                                         const trace::Event& event) {
  const std::string_view op = batch.names[event.name].text;
  const std::string_view gpu_model = info_.workers[batch.worker].GpuModel();
  const uint64_t stated = trace::ReadFlops(event.args).value_or(0);
  if (stated == 0 && !trace::HasCost(op)) return std::nullopt;
  std::string key = absl::StrCat(op, "\n", gpu_model, "\n", stated);
  for (const auto& [name, value] : event.args) {
    const auto* text = std::get_if<std::string_view>(&value);
    if (text != nullptr && (name == trace::kInputArg || name == trace::kScalarsArg)) {
      absl::StrAppend(&key, "\n", *text);
    }
  }
  if (const auto found = row_ids_.find(key); found != row_ids_.end()) return found->second;
  if (row_ids_.size() == kMaxRateRows || key.size() > kMaxRateKeyBytes) return std::nullopt;

  std::optional<uint32_t>& id = row_ids_[key];
  const std::vector<trace::Tensor> inputs = trace::ReadOpDetail(event.args).inputs;
  const trace::OpCost cost =
      CostOf(op, inputs, event.args.Find<std::string_view>(trace::kScalarsArg).value_or(""))
          .value_or(trace::OpCost{.flops = static_cast<double>(stated)});
  if (cost.flops == 0) return std::nullopt;
  id = rows_.size();
  RateRow& row = rows_.emplace_back(RateRow{.op = std::string(op),
                                            .type = std::string(cost.type),
                                            .gpu_model = std::string(gpu_model),
                                            .flops = cost.flops * cost.unmasked,
                                            .bytes = cost.bytes});
  for (const trace::Tensor& input : inputs) row.shapes.emplace_back(input.text);
  return id;
}

void OpRates::Add(const trace::EventBatch& batch) {
  const uint32_t categories = info_.workers[batch.worker].categories;
  if ((categories & (trace::kShapesCategory | trace::kFlopsCategory)) == 0) return;
  std::vector<bool> may_count;
  may_count.reserve(batch.names.size());
  for (const auto& [kind, name] : batch.names) {
    may_count.push_back(kind == trace::Kind::kSpan &&
                        ((categories & trace::kFlopsCategory) != 0 || trace::HasCost(name)));
  }
  Worker& worker = workers_[batch.worker];
  for (const trace::Event& event : batch.events) {
    if (!may_count[event.name] || event.args.empty() || event.cut()) continue;
    const std::optional<uint32_t> row = FindRow(batch, event);
    if (!row) continue;
    std::deque<Op>& ops = worker.ops[batch.tracks[event.track].tid];
    // Autocast and subclasses dispatch an op again, and the innermost does the work.
    if (!ops.empty() && ops.back().end_ns > event.start_ns) continue;
    Total& total = worker.on_host[*row];
    total = {total.count + 1, trace::SaturatingAdd(total.ns, event.duration_ns())};
    ops.push_back({event.start_ns, event.end_ns, *row});
    if (++worker.kept > trace::GpuLaunches::kWindow / workers_.size() && ops.size() > 1) {
      ops.pop_front();
      --worker.kept;
    }
  }
}

void OpRates::AddGpuWork(const trace::EventBatch& work, std::span<const trace::Launch> launches) {
  Worker& worker = workers_[work.worker];
  if (worker.kept == 0) return;
  for (size_t i = 0; i < launches.size(); ++i) {
    const trace::Event& event = work.events[i];
    const auto ops = worker.ops.find(launches[i].tid);
    if (!launches[i].call_ns || event.cut() || ops == worker.ops.end()) continue;
    const auto op = std::ranges::upper_bound(ops->second, launches[i].middle_ns, {}, &Op::end_ns);
    if (op == ops->second.end() || op->start_ns > launches[i].middle_ns) continue;
    Total& total = worker.on_gpu[op->row];
    total.count += std::exchange(op->has_kernels, true) ? 0 : 1;
    total.ns = trace::SaturatingAdd(total.ns, event.duration_ns());
    std::string& type = rows_[op->row].type;
    if (type == "float32" &&
        trace::PrecisionOf(work.names[event.name].text) == trace::Precision::kTf32) {
      type = "tf32";
    }
  }
}

std::vector<RateRow> OpRates::Rows(const Records& records) const {
  std::vector<RateRow> on_host = rows_;
  std::vector<RateRow> rows = rows_;
  for (size_t i = 0; i < workers_.size(); ++i) {
    const bool uses_gpu = records.workers[i].gpu_detail() != GpuDetail::kUnused;
    for (const auto& [id, total] : uses_gpu ? workers_[i].on_gpu : workers_[i].on_host) {
      RateRow& row = (uses_gpu ? rows : on_host)[id];
      row.on_gpu = uses_gpu;
      row.count += total.count;
      row.ns = trace::SaturatingAdd(row.ns, total.ns);
    }
  }
  for (RateRow& row : rows) {
    row.peak = PeakOf(row.gpu_model, row.type);
    // Not every kernel's name says that it uses TF32.
    if (row.type == "float32" && row.ns > 0 && row.PerSecond(row.flops) > row.peak.flops &&
        row.peak.flops > 0) {
      row.peak = PeakOf(row.gpu_model, row.type = "tf32");
    }
  }
  std::ranges::move(on_host, std::back_inserter(rows));
  std::erase_if(rows, [](const RateRow& row) { return row.ns == 0; });
  std::ranges::stable_sort(rows, std::greater(), &RateRow::ns);
  return rows;
}

}  // namespace profctl::analysis

#include "analysis/report/memory_curves.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "analysis/report/page_values.h"
#include "trace/stats/durations.h"
#include "trace/stats/instants.h"

namespace profctl::analysis::report {
namespace {

using trace::Kind;

constexpr size_t kSlices = 200;
constexpr size_t kMaxCurves = 6;  // For each worker.
constexpr size_t kMaxHolders = 3;

std::optional<int64_t> BytesInUse(const trace::Name& name, const trace::Event& event) {
  if (name.kind == Kind::kAllocation) return trace::ReadAllocation(event).in_use;
  const bool is_level = (name.kind == Kind::kProcessCounter && name.text == "resident_bytes") ||
                        (name.kind == Kind::kCounter && (name.text.ends_with(" allocated_bytes") ||
                                                         name.text.ends_with(" reserved_bytes")));
  if (!is_level) return std::nullopt;
  const std::optional<double> value = event.args.Find<double>(trace::kValueArg);
  if (!value || !std::isfinite(*value)) return std::nullopt;
  return static_cast<int64_t>(std::clamp(*value, 0.0, 1e18));
}

}  // namespace

MemoryCurves::MemoryCurves(const Summary& summary, const ShownWorkers& shown) : summary_(summary) {
  for (const size_t worker : shown.in_memory) workers_.try_emplace(worker);
}

size_t MemoryCurves::SliceOf(int64_t ns) const {
  const double share = static_cast<double>(ns) / std::max<double>(summary_.info.duration_ns, 1);
  return static_cast<size_t>(std::clamp<double>(share * kSlices, 0, kSlices - 1));
}

void MemoryCurves::Add(const trace::EventBatch& batch) {
  const auto worker = workers_.find(batch.worker);
  if (worker == workers_.end()) return;
  Curves& curves = worker->second;
  for (const trace::Event& event : batch.events) {
    const trace::Name& name = batch.names[event.name];
    const std::optional<int64_t> bytes = BytesInUse(name, event);
    if (!bytes) continue;
    auto found = curves.find(name.text);
    if (found == curves.end()) {
      if (curves.size() == kMaxCurves) {
        thinned_ = true;
        continue;
      }
      const Curve empty{name.kind == Kind::kAllocation, 0, std::vector<Slice>(kSlices)};
      found = curves.emplace(name.text, empty).first;
    }
    Curve& curve = found->second;
    curve.least = std::min(curve.least, std::max(*bytes, -INT64_MAX));
    Slice& slice = curve.slices[SliceOf(event.start_ns)];
    slice.most = std::max(slice.most, *bytes);
    slice.least = std::min(slice.least, *bytes);
    if (event.start_ns < slice.last_ns) continue;
    slice.last = *bytes;
    slice.last_ns = event.start_ns;
  }
}

void MemoryCurves::WriteEdge(size_t worker, const Curve& curve, bool upper,
                             JsonWriter& json) const {
  json.BeginArray();
  const size_t end = SliceOf(summary_.info.workers[worker].end_ns);
  std::optional<int64_t> level;
  for (size_t i = 0; i < kSlices; ++i) {
    const Slice& slice = curve.slices[i];
    if (slice.last_ns < 0 && (!level || i > end)) {
      json.Null();
      continue;
    }
    const int64_t edge = upper ? std::max(slice.most, level.value_or(INT64_MIN))
                               : std::min(slice.least, level.value_or(INT64_MAX));
    json.Raw(RoundedNumber(trace::SaturatingAdd(edge, -curve.least)));
    if (slice.last_ns >= 0) level = slice.last;
  }
  json.End();
}

void MemoryCurves::WriteCurve(size_t worker, std::string_view name, const Curve& curve,
                              JsonWriter& json) const {
  json.BeginObject()
      .Field("id", worker)
      .Field("name", PageText(name))
      .Field("allocator", curve.allocator);
  WriteEdge(worker, curve, /*upper=*/true, json.Key("bytes"));
  WriteEdge(worker, curve, /*upper=*/false, json.Key("lows"));
  json.Key("holders").BeginArray();
  for (const AllocatorRow& row : summary_.workers[worker].allocators) {
    if (!curve.allocator || row.name != name) continue;
    for (size_t i = 0; i < std::min(row.holders.size(), kMaxHolders); ++i) {
      json.BeginObject().Field("op", PageText(row.holders[i].op.value_or("[no span]")));
      json.Field("bytes", row.holders[i].bytes).End();
    }
  }
  json.End().End();
}

void MemoryCurves::Write(JsonWriter& json) const {
  json.BeginObject().Field("workers", workers_.size()).Field("thinned", thinned_);
  json.Key("curves").BeginArray();
  for (const auto& [worker, curves] : workers_) {
    for (const auto& [name, curve] : curves) WriteCurve(worker, name, curve, json);
  }
  json.End().End();
}

}  // namespace profctl::analysis::report

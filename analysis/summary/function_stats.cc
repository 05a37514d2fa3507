#include "analysis/summary/function_stats.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "trace/stats/instants.h"

namespace profctl::analysis {

void FunctionStats::Weight::Add(const Weight& other) {
  ns += std::min(other.ns, INT64_MAX - ns);  // A damaged file can claim any duration.
  samples += other.samples;
}

void FunctionStats::Add(const trace::EventBatch& batch) {
  // Past this, a function's time in a span that is new to it counts as outside every span,
  // and that on such a worker as on none.
  constexpr size_t kMaxSpanBytes = 128 << 20;
  absl::flat_hash_map<uint32_t, absl::flat_hash_map<uint32_t, Weight>> weights;  // By stack, span.
  for (const trace::Event& event : batch.events) {
    if (batch.names[event.name].kind != trace::Kind::kSample) continue;
    weights[event.name][event.parent].Add({trace::ReadDurationNs(event), 1});
  }
  const auto place = [&](Function& function, uint32_t span) -> Weight& {
    if (span == trace::kNoName) return function.outside_spans;
    const std::string_view name = batch.names[span].text;
    if (const auto found = function.by_span.find(name); found != function.by_span.end()) {
      return found->second;
    }
    if (span_bytes_ > kMaxSpanBytes) return function.outside_spans;
    span_bytes_ += name.size() + (2 * (sizeof(std::string) + sizeof(Weight)));
    return function.by_span[name];
  };
  for (const auto& [stack, by_span] : weights) {
    Weight whole;
    for (const auto& [span, weight] : by_span) whole.Add(weight);
    std::vector<std::string_view> frames = trace::SplitStack(batch.names[stack].text);
    if (frames.size() > 1 && frames.back() == trace::kIncompleteFrame) frames.pop_back();
    functions_[frames.front()].self.Add(whole);
    // A recursive function counts once.
    std::ranges::sort(frames);
    frames.erase(std::ranges::unique(frames).begin(), frames.end());
    for (const std::string_view frame : frames) {
      Function& function = functions_[frame];
      function.total.Add(whole);
      if (span_bytes_ <= kMaxSpanBytes || function.by_worker.contains(batch.worker)) {
        constexpr size_t kNodeBytes = 64;
        const auto [worker, added] = function.by_worker.try_emplace(batch.worker);
        worker->second = trace::SaturatingAdd(worker->second, whole.ns);
        span_bytes_ += added ? kNodeBytes : 0;
      }
      for (const auto& [span, weight] : by_span) place(function, span).Add(weight);
    }
  }
}

std::vector<FunctionRow> FunctionStats::Rows() const {
  std::vector<FunctionRow> rows;
  for (const auto& [name, function] : functions_) {
    FunctionRow& row = rows.emplace_back(name, function.self.samples, function.total.samples,
                                         function.self.ns, function.total.ns);
    row.total_ns_by_worker = function.by_worker;
    Weight most;
    for (const auto& [span, weight] : function.by_span) {
      if (weight > most || (weight == most && span < *row.span)) {
        row.span = span;
        most = weight;
      }
    }
    if (function.outside_spans > most) {
      row.span.reset();
      most = function.outside_spans;
    }
    row.span_samples = most.samples;
    row.span_ns = most.ns;
  }
  std::ranges::sort(rows, [](const FunctionRow& a, const FunctionRow& b) {
    return std::tie(b.self_ns, b.self_samples, b.total_ns, b.total_samples, a.name) <
           std::tie(a.self_ns, a.self_samples, a.total_ns, a.total_samples, b.name);
  });
  return rows;
}

}  // namespace profctl::analysis

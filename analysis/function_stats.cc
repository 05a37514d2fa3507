#include "analysis/function_stats.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "trace/detail/instants.h"

namespace profctl::analysis {

void FunctionStats::Add(const trace::EventBatch& batch) {
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint64_t> counts;  // By stack and span.
  for (const trace::Event& event : batch.events) {
    if (batch.names[event.name].kind == trace::Kind::kSample) ++counts[{event.name, event.parent}];
  }
  for (const auto& [key, count] : counts) {
    const auto [stack, span] = key;
    std::vector<std::string_view> frames = trace::SplitStack(batch.names[stack].text);
    if (frames.size() > 1 && frames.back() == trace::kIncompleteFrame) frames.pop_back();
    functions_[frames.front()].self_samples += count;
    // A recursive function counts once.
    std::ranges::sort(frames);
    frames.erase(std::ranges::unique(frames).begin(), frames.end());
    for (const std::string_view frame : frames) {
      Function& function = functions_[frame];
      function.total_samples += count;
      if (span != trace::kNoName) function.by_span[batch.names[span].text] += count;
    }
  }
}

std::vector<FunctionRow> FunctionStats::Rows() const {
  std::vector<FunctionRow> rows;
  for (const auto& [name, function] : functions_) {
    FunctionRow& row = rows.emplace_back(name, function.self_samples, function.total_samples);
    uint64_t outside = function.total_samples;
    for (const auto& [span, count] : function.by_span) {
      outside -= count;
      if (count > row.span_samples || (count == row.span_samples && span < *row.span)) {
        row.span = span;
        row.span_samples = count;
      }
    }
    if (outside > row.span_samples) {
      row.span.reset();
      row.span_samples = outside;
    }
  }
  std::ranges::sort(rows, [](const FunctionRow& a, const FunctionRow& b) {
    return std::tie(b.self_samples, b.total_samples, a.name) <
           std::tie(a.self_samples, a.total_samples, b.name);
  });
  return rows;
}

}  // namespace profctl::analysis

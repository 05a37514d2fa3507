#include "agent/drain/source_spans.h"

#include <algorithm>

#include "trace/model/gpu.h"

namespace profctl::agent {
namespace {

// A chunk repeats the open spans, so even with the longest names they must fit into one.
constexpr size_t kMaxOpenBytes = 256 << 10;

}  // namespace

void SourceSpans::Add(int64_t start_ns, int64_t end_ns, const trace::Name& name, trace::Args args) {
  auto known = names_.find(name.text);
  if (known == names_.end()) known = names_.emplace(name.text).first;
  spans_.push_back(
      {start_ns, std::max(start_ns, end_ns), name.kind, *known, std::string(args.bytes())});
}

bool SourceSpans::Lane::Take(const Span& span, size_t max_depth) {
  while (!open_ends_ns.empty() && open_ends_ns.back() <= span.start_ns) open_ends_ns.pop_back();
  if (open_ends_ns.empty()) {
    if (span.start_ns < free_ns) return false;
    free_ns = span.end_ns;
  } else if (span.end_ns > open_ends_ns.back() || open_ends_ns.size() >= max_depth) {
    return false;
  }
  open_ends_ns.push_back(span.end_ns);
  return true;
}

uint64_t SourceSpans::Pack(Packer& packer, int64_t offset_ns) {
  if (spans_.empty()) return 0;
  std::vector<Span> spans = std::exchange(spans_, {});
  std::ranges::stable_sort(spans, {},
                           [](const Span& span) { return std::pair(span.start_ns, -span.end_ns); });
  size_t largest = 1;
  for (const Span& span : spans) largest = std::max(largest, span.name.size() + span.args.size());
  const size_t max_depth = track_.nests ? std::min(trace::kMaxDepth, kMaxOpenBytes / largest) : 1;
  for (Span& span : spans) {
    for (; span.lane < trace::kMaxLanes; ++span.lane) {
      if (span.lane == lanes_.size()) lanes_.emplace_back();
      if (lanes_[span.lane].Take(span, max_depth)) break;
    }
  }
  for (Lane& lane : lanes_) lane.open_ends_ns.clear();

  if (lanes_.size() > 1) std::ranges::stable_sort(spans, {}, &Span::lane);
  auto first = spans.begin();
  while (first != spans.end() && first->lane < trace::kMaxLanes) {
    const auto last = std::ranges::upper_bound(first, spans.end(), first->lane, {}, &Span::lane);
    PackLane(packer, {first, last}, offset_ns);
    first = last;
  }
  names_ = {};
  return spans.end() - first;
}

void SourceSpans::PackLane(Packer& packer, std::span<const Span> spans, int64_t offset_ns) {
  const uint32_t index = spans.front().lane;
  const std::string name =
      index == 0 ? track_.name : track_.name + " (" + std::to_string(index + 1) + ")";
  const trace::Track track{track_.id | (uint64_t{index} << trace::kLaneShift), track_.tid, name};
  // The clock offset jitters from pass to pass, which must not make time run backwards.
  const auto advance = [&, &packed_ns = lanes_[index].packed_ns](int64_t ns) {
    return packed_ns = std::max(packed_ns, ns + offset_ns);
  };
  std::vector<std::pair<const Span*, int64_t>> open;  // Each with its start as it was packed.
  const auto begin = [&packer](const Span& span, int64_t ns) {
    packer.Begin({span.kind, span.name}, trace::Args(span.args), ns);
  };
  const auto end_until = [&](int64_t ns) {
    for (; !open.empty() && open.back().first->end_ns <= ns; open.pop_back()) {
      packer.encoder().End(advance(open.back().first->end_ns));
    }
  };
  for (const Span& span : spans) {
    end_until(span.start_ns);
    const int64_t start_ns = advance(span.start_ns);
    if (packer.SealIfFull() || &span == spans.data()) {
      packer.encoder().StartSegment(track, open.size(), open.empty() ? start_ns : open[0].second);
      for (const auto& [outer, ns] : open) begin(*outer, ns);
    }
    begin(span, start_ns);
    open.emplace_back(&span, start_ns);
  }
  end_until(trace::kMaxTimeNs);
}

}  // namespace profctl::agent

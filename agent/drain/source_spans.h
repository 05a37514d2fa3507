// Packs the finished spans of one of a source's tracks: in order of time, nested where they may
// be, and on further lanes where they do not fit. Only the drain's thread uses it.

#ifndef PROFCTL_AGENT_DRAIN_SOURCE_SPANS_H_
#define PROFCTL_AGENT_DRAIN_SOURCE_SPANS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/drain/packer.h"
#include "agent/sources/source.h"
#include "base/hash_table.h"

namespace profctl::agent {

class SourceSpans {
 public:
  explicit SourceSpans(SourceTrack track) : track_(std::move(track)) {}

  void Add(int64_t start_ns, int64_t end_ns, const trace::Name& name, trace::Args args);

  // Packs all added spans, shifted by `offset_ns`. Returns how many were dropped for lack of a
  // lane.
  uint64_t Pack(Packer& packer, int64_t offset_ns);

 private:
  struct Span {
    int64_t start_ns;
    int64_t end_ns;
    trace::Kind kind;
    std::string_view name;  // In names_.
    std::string args;
    uint32_t lane = 0;
  };

  struct Lane {
    // Takes the span if it fits. Spans are offered in the order of their starts.
    bool Take(const Span& span, size_t max_depth);

    std::vector<int64_t> open_ends_ns;
    int64_t free_ns = -trace::kMaxTimeNs;    // The end of its last outermost span.
    int64_t packed_ns = -trace::kMaxTimeNs;  // On the worker's clock.
  };

  void PackLane(Packer& packer, std::span<const Span> spans, int64_t offset_ns);

  SourceTrack track_;
  std::vector<Span> spans_;
  HashSet<std::string> names_;  // Interned, since names are long and few.
  std::vector<Lane> lanes_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DRAIN_SOURCE_SPANS_H_

// What has been charged to spans that have not been read yet. A reader gives an instant before the
// span around it, so whatever needs more of that span than its name waits here.
//
//   OpenCharges<int> samples;
//   if (int* count = samples.Around(batch, sample)) ++*count;
//   int inside = samples.Take(batch, span);
//
// Not thread-safe.

#ifndef PROFCTL_TRACE_STATS_OPEN_CHARGES_H_
#define PROFCTL_TRACE_STATS_OPEN_CHARGES_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trace/model/event.h"

namespace profctl::trace {

template <typename Charge>
class OpenCharges {
 public:
  // The charge of the innermost span around `event`, or null if there is none. It is valid until
  // the next call.
  Charge* Around(const EventBatch& batch, const Event& event) {
    if (event.depth == 0) return nullptr;
    std::vector<Charge>& spans = tracks_[{batch.worker, batch.tracks[event.track].id}];
    // Any deeper charge was waiting for a span that was lost.
    spans.resize(event.depth);
    return &spans.back();
  }

  // Call this for every span.
  Charge Take(const EventBatch& batch, const Event& span) {
    if (tracks_.empty()) return {};
    const auto track = tracks_.find({batch.worker, batch.tracks[span.track].id});
    if (track == tracks_.end() || track->second.size() <= span.depth) return {};
    Charge charge = std::move(track->second[span.depth]);
    track->second.resize(span.depth);
    if (span.depth == 0) tracks_.erase(track);
    return charge;
  }

 private:
  // By worker and track id, then by the span's depth.
  absl::flat_hash_map<std::pair<size_t, uint64_t>, std::vector<Charge>> tracks_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_STATS_OPEN_CHARGES_H_

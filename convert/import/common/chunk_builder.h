// Turns events in any order into chunks, in bounded memory. Spans that do not nest on their track
// go on further lanes of it.
//
//   ChunkBuilder builder(folder);
//   builder.Add({.track = 0, .name = {Kind::kSpan, "forward"}, .start_ns = 5, .end_ns = 9});
//   builder.Finish(tracks, [&](uint32_t worker, std::string_view chunk) { ... });
//
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_CHUNK_BUILDER_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_CHUNK_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "convert/import/common/event_sorter.h"

namespace profctl::trace {

// What a LooseEvent's track stands for. It need not be known until the end.
struct LooseTrack {
  uint32_t worker = 0;
  // A GpuStream's TrackId, kProcessTrack, or else unique in the worker and below 2^48. Never 0.
  uint64_t id = 0;
  uint32_t tid = 0;
  std::string name;
  bool nests = true;  // Otherwise a span that begins inside another goes on a further lane.
  // Spans that overlap by no more than this are shortened to fit: the times were rounded.
  int64_t slack_ns = 0;
};

class ChunkBuilder {
 public:
  static constexpr size_t kMaxNameBytes = 16 << 10;
  static constexpr size_t kMaxArgsBytes = 32 << 10;

  struct Counts {
    uint64_t bad_times = 0;         // Left out: out of range, or ending before the start.
    uint64_t too_many_at_once = 0;  // Left out: past the limit on lanes.
    uint64_t cut_text = 0;          // Kept, with a shorter name or fewer arguments.
    uint64_t shortened = 0;         // Kept, within slack_ns.
  };

  // The builder may make a scratch file in `folder`, about as large as the names and arguments.
  explicit ChunkBuilder(std::string folder, size_t memory_bytes = size_t{128} << 20);

  // Returns false, and counts it, if the times are bad.
  bool Add(LooseEvent event);
  // Applies Add's checks and cuts without adding the event, for one that is held elsewhere first.
  bool Admit(LooseEvent& event);

  // Call this once. `tracks` has an entry for every track that an event names. Chunks carry the
  // events' own times, and each worker's come in order of time.
  absl::Status Finish(std::span<const LooseTrack> tracks,
                      absl::FunctionRef<void(uint32_t worker, std::string_view chunk)> write);

  const Counts& counts() const { return counts_; }

 private:
  EventSorter sorter_;
  Counts counts_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_CHUNK_BUILDER_H_

// Repacks the recorder's chunks, which all consumers share, with only what one profile asked for:
// events of its categories that began while it was not paused. So the profile is the same whether
// or not another capture runs beside it.
//
//   ChunkFilter filter(categories);  // Paused.
//   filter.Resume(now_ns);
//   absl::StatusOr<trace::Chunk> own = filter.Repack(*consumer.Next());
//
// Times are on the worker's clock, and never go back. Not thread-safe.

#ifndef PROFCTL_AGENT_PROFILE_CHUNK_FILTER_H_
#define PROFCTL_AGENT_PROFILE_CHUNK_FILTER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/chunk/chunk_encoder.h"
#include "trace/chunk/chunk_parser.h"

namespace profctl::profile {

class ChunkFilter {
 public:
  explicit ChunkFilter(uint32_t categories);

  // Pausing a paused filter, or resuming a running one, does nothing.
  void Pause(int64_t time_ns);
  void Resume(int64_t time_ns);

  // For chunks from a new consumer: pauses, and keeps nothing that began before the next Resume.
  void Restart();

  // The results are numbered in one sequence, which skips where the chunks' own does.
  absl::StatusOr<trace::Chunk> Repack(const trace::Chunk& chunk);

  // A chunk that cuts the spans of a batch from ChunkDecoder::Finish.
  trace::Chunk Cut(const trace::EventBatch& open_spans);

 private:
  friend trace::ChunkParser;

  struct Interval {
    int64_t from_ns;
    int64_t to_ns;
  };
  struct Entry {
    trace::Name name;
    uint32_t index = trace::kNoName;  // Its index in the new chunk, once it is used there.
  };
  struct Item {
    size_t name;
    int64_t time_ns;
    trace::Args args;
    bool kept = false;
  };

  bool OnName(uint64_t kind, std::string_view text);
  bool OnSegment(const trace::Track& track, uint64_t reopened, int64_t start_ns);
  bool OnEvent(uint64_t name, int64_t ns);
  static bool OnArgs(trace::Args /*args*/) { return false; }  // OnEvent takes all valid ones.
  bool OnEnd(int64_t ns, bool cut);

  bool PausedAt(int64_t time_ns) const;
  void StartSegment();
  void AddSpan(Item span);
  void AddInstant(const Item& instant);
  void AddDetail(const Item& detail);
  void Write(const Item& item);

  const uint32_t categories_;
  std::deque<Interval> pauses_;
  std::optional<trace::ChunkHeader> last_header_;
  trace::ChunkEncoder encoder_;
  trace::ChunkUnpacker unpacker_;

  // The state of the current chunk and segment.
  trace::ChunkParser parser_;
  std::vector<Entry> names_;
  trace::Track track_;
  int64_t segment_ns_ = 0;
  uint64_t repeats_left_ = 0;
  std::vector<Item> open_;
  std::string detail_;
};

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_CHUNK_FILTER_H_

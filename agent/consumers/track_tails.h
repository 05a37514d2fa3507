// Each track's last events, copied out of chunks as they are sealed. That costs a few kilobytes per
// chunk, where rescuing them as a chunk is overwritten would mean unpacking it. Not thread-safe.

#ifndef PROFCTL_AGENT_CONSUMERS_TRACK_TAILS_H_
#define PROFCTL_AGENT_CONSUMERS_TRACK_TAILS_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "base/hash_table.h"
#include "trace/chunk/chunk_encoder.h"

namespace profctl::agent {

class TrackTails {
 public:
  // Some of one track's events from one chunk.
  struct Piece {
    std::shared_ptr<const trace::Chunk> chunk;
    uint64_t source = 0;  // The number of the chunk that it was copied from.
    int64_t from_ns = 0;  // The events' ends lie between from_ns and to_ns.
    int64_t to_ns = 0;
    bool after_gap = false;  // Some of the track's events before it are in no piece.
  };

  explicit TrackTails(size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  // `source` numbers the chunk that `encoder` is about to seal.
  void Add(const trace::ChunkEncoder& encoder, uint64_t source);

  // Returns the pieces from chunks before `source` that end at or after `from_ns`, grouped by
  // track.
  std::vector<Piece> Before(uint64_t source, int64_t from_ns) const;

  void Clear() {
    tails_.clear();
    bytes_ = 0;
  }

 private:
  struct Tail {
    uint32_t tid = 0;
    size_t bytes = 0;
    std::list<Piece> pieces;
  };

  void AddPiece(const trace::ChunkEncoder& encoder, std::span<const uint32_t> segments,
                uint64_t source);
  void Trim(Tail& tail, size_t bytes, size_t least_pieces);
  void Shrink();

  const size_t budget_bytes_;
  size_t bytes_ = 0;
  HashMap<uint64_t, Tail> tails_;  // By track id.
  std::vector<uint32_t> order_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_TRACK_TAILS_H_

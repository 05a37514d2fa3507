// The flight recorder's buffer: the chunks that the drain delivered most recently. When the oldest
// are overwritten, each track's last events are kept, so a busy thread does not push out a quiet
// one's.
//
// Only the drain's thread adds to it. Any thread may read.

#ifndef PROFCTL_AGENT_CONSUMERS_RING_H_
#define PROFCTL_AGENT_CONSUMERS_RING_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "agent/consumers/track_tails.h"
#include "base/mutex.h"
#include "trace/chunk/chunk_encoder.h"
#include "trace/model/capture_info.h"

namespace profctl::agent {

// A time window read from a ring. It keeps its chunks alive. Times are on the worker's clock.
struct History {
  // Removes the next chunk and gives its bytes. Sequence numbers skip where events are missing, so
  // that a reader sees the gap. Returns false after the last chunk.
  bool Next(std::string& bytes);

  struct Piece {
    std::shared_ptr<const trace::Chunk> chunk;
    bool after_gap = false;
    std::optional<int64_t> time_ns;  // The time to use if the chunk's header has none.
  };

  int64_t start_ns = 0;
  int64_t whole_from_ns = 0;  // Before this, there are only each track's last events.
  int64_t end_ns = 0;
  // The drain did not answer, so the window ends early and may lack open spans.
  bool stale = false;
  trace::Dropped dropped;  // What the recorder dropped, from about whole_from_ns on.
  std::deque<Piece> pieces;
  size_t closing = 0;  // The number of final pieces that list the spans open at end_ns.
  uint64_t sequence = 0;
};

class Ring {
 public:
  explicit Ring(size_t budget_bytes);

  // The drain's thread calls this and the next four.

  // Forgets whatever an earlier Open left.
  void Open(int64_t start_ns, const trace::Dropped& dropped) ABSL_LOCKS_EXCLUDED(mutex_);
  // Copies each track's last events. Call it before `encoder` seals the chunk for the next Add.
  void KeepTails(const trace::ChunkEncoder& encoder) ABSL_LOCKS_EXCLUDED(mutex_);
  // `dropped` counts from the process's start. While `crowded` says that the recorder's other
  // consumers lack room, the ring shrinks to an eighth of its budget.
  void Add(std::shared_ptr<const trace::Chunk> chunk, const trace::Dropped& dropped,
           absl::FunctionRef<bool()> crowded) ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns the latest read request that has not been answered. Call it before a pass.
  std::optional<uint64_t> Request() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Answers `request`: everything up to `end_ns` has been added, and `closing` lists the open
  // spans.
  void Mark(uint64_t request, int64_t end_ns, const trace::Dropped& dropped,
            std::vector<std::shared_ptr<const trace::Chunk>> closing) ABSL_LOCKS_EXCLUDED(mutex_);

  // Any thread may call the next two.

  // Waits up to `timeout_ns` for the drain's next pass, and gives the last `last_ns`.
  History Read(int64_t last_ns, int64_t timeout_ns) ABSL_LOCKS_EXCLUDED(mutex_);

  // Visits the complete chunks, oldest first. It neither allocates nor waits, so it is safe in a
  // signal handler. Sequence numbers skip empty chunks. Returns false if the ring is locked.
  bool TryVisit(absl::FunctionRef<void(const trace::Chunk&)> visit) const
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    std::shared_ptr<const trace::Chunk> chunk;
    trace::Dropped dropped_before;
  };
  struct Marked {
    uint64_t request = 0;
    uint64_t chunks = 0;  // The value of added_ at the mark.
    int64_t end_ns = 0;
    trace::Dropped dropped;
    std::vector<std::shared_ptr<const trace::Chunk>> closing;
  };

  History Window(const Marked& marked, int64_t last_ns) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t chunk_budget_bytes_;
  mutable Mutex mutex_;
  CondVar changed_;
  // The most recent chunks. Chunks are numbered in the order in which they are added.
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  uint64_t added_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool next_is_empty_ ABSL_GUARDED_BY(mutex_) = false;
  TrackTails tails_ ABSL_GUARDED_BY(mutex_);
  int64_t start_ns_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t whole_from_ns_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t latest_ns_ ABSL_GUARDED_BY(mutex_) = 0;
  trace::Dropped dropped_ ABSL_GUARDED_BY(mutex_);  // At latest_ns_.
  uint64_t asked_ ABSL_GUARDED_BY(mutex_) = 0;
  Marked marked_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_RING_H_

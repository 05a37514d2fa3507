// The recent past, as the chunks that the drain delivered last. When the oldest are overwritten,
// each track's last events stay, so a chatty thread does not push out a quiet one's.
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

// A window of a ring. Times are on the worker's clock. It keeps its chunks alive.
struct Past {
  // Gives the next chunk's bytes, numbered so that a reader sees where events are missing, and
  // lets go of it. Returns false after the last.
  bool Next(std::string& bytes);

  struct Piece {
    std::shared_ptr<const trace::Chunk> chunk;
    bool after_gap = false;
    std::optional<int64_t> time_ns;  // For a chunk whose header has none.
  };

  int64_t start_ns = 0;
  int64_t whole_from_ns = 0;  // Before this, there are only each track's last events.
  int64_t end_ns = 0;
  bool stale = false;      // The drain did not answer, so it ends early and may lack open spans.
  trace::Dropped dropped;  // By the recorder, from about whole_from_ns on.
  std::deque<Piece> pieces;
  size_t closing = 0;  // So many at the end list every span that was open at end_ns.
  uint64_t sequence = 0;
};

class Ring {
 public:
  explicit Ring(size_t budget_bytes);

  // For the drain.

  void Open(int64_t start_ns, const trace::Dropped& dropped) ABSL_LOCKS_EXCLUDED(mutex_);
  // Before `encoder` seals the chunk that goes to the next Add.
  void KeepTails(const trace::ChunkEncoder& encoder) ABSL_LOCKS_EXCLUDED(mutex_);
  // `dropped` counts from the process's start. While `crowded` says that the recorder's other
  // consumers lack room, the ring shrinks to an eighth of its budget.
  void Add(std::shared_ptr<const trace::Chunk> chunk, const trace::Dropped& dropped,
           absl::FunctionRef<bool()> crowded) ABSL_LOCKS_EXCLUDED(mutex_);
  // The latest request that has not been met, to be read before a pass.
  std::optional<uint64_t> Request() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Meets it: everything up to `end_ns` has been added, and `closing` lists the open spans.
  void Mark(uint64_t request, int64_t end_ns, const trace::Dropped& dropped,
            std::vector<std::shared_ptr<const trace::Chunk>> closing) ABSL_LOCKS_EXCLUDED(mutex_);

  // For readers.

  // Waits up to `timeout_ns` for the drain's next pass, and gives the last `last_ns`.
  Past Read(int64_t last_ns, int64_t timeout_ns) ABSL_LOCKS_EXCLUDED(mutex_);

  // For a signal handler: visits the whole chunks, oldest first, with no allocation and no
  // waiting. Their sequence numbers skip empty chunks. Returns false if the ring is in use.
  bool TryVisit(absl::FunctionRef<void(const trace::Chunk&)> visit) const
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    std::shared_ptr<const trace::Chunk> chunk;
    trace::Dropped dropped_before;
  };
  struct Marked {
    uint64_t request = 0;
    uint64_t chunks = 0;  // How many had been added.
    int64_t end_ns = 0;
    trace::Dropped dropped;
    std::vector<std::shared_ptr<const trace::Chunk>> closing;
  };

  Past Window(const Marked& marked, int64_t last_ns) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t chunk_budget_bytes_;
  mutable Mutex mutex_;
  CondVar changed_;
  // Chunks are numbered as they are added, and these are the last.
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

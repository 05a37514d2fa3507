// One reader of the recorder's chunks, with its own window, queue and count of drops.
//
//   std::shared_ptr<Consumer> consumer = *recorder.Subscribe({.duration_ns = ...});
//   while (std::shared_ptr<const trace::Chunk> chunk = consumer->Next()) Send(*chunk);
//
// Consumers share chunks, so a chunk may hold events from outside this one's window and
// categories. Decoding leaves those out. Thread-safe.

#ifndef PROFCTL_AGENT_CONSUMERS_CONSUMER_H_
#define PROFCTL_AGENT_CONSUMERS_CONSUMER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "trace/chunk/chunk_encoder.h"
#include "trace/model/capture_info.h"

namespace profctl::agent {

class Ring;

// Times are on the worker's clock.
struct ConsumerOptions {
  uint32_t categories = trace::kAllCategories;
  // When the window opens; if absent, at once. It ends `duration_ns` after this, even if it opens
  // late.
  std::optional<int64_t> start_ns;
  int64_t duration_ns = 0;
  // Where several consumers want samples, the first one's rate holds. 0 is the default.
  uint32_t sample_hz = 0;
  // The chunks may be held long after the window ends, so this consumer leaves a quarter of the
  // queue to others.
  bool held = false;
  // Its reader has hundreds of workers to read, and so wants few chunks.
  bool is_patient = false;
  // This consumer continues an earlier one, so the allocators' byte counts are not reset.
  bool continues = false;
  // The subset of `categories` that was not asked for by name, and is recorded only if available.
  uint32_t optional_categories = 0;
  // If set, chunks go into this ring instead of the queue.
  std::shared_ptr<Ring> ring;
};

// The status of a source that a consumer asked for.
struct SourceReport {
  trace::SourceInfo info;       // An empty method means that it did not start; the note says why.
  const char* field = nullptr;  // See SourceEntry, also for `category`.
  uint32_t category = 0;
};

// Why a consumer has ended with Ending::kFailed.
absl::Status RecorderFailure();

class Consumer {
 public:
  enum class Ending : uint8_t { kDeadline, kStopped, kShutdown, kFailed };

  struct End {
    int64_t time_ns;
    Ending ending;
  };

  explicit Consumer(const ConsumerOptions& options) : options_(options) {}

  const ConsumerOptions& options() const { return options_; }

  // Returns when recording began, or nothing if it has not after waiting about `timeout_ns`.
  std::optional<int64_t> WaitForStart(int64_t timeout_ns) ABSL_LOCKS_EXCLUDED(mutex_);

  // The sources' status. It is set when recording begins, and updated before the last chunk is
  // taken.
  std::vector<SourceReport> sources() const ABSL_LOCKS_EXCLUDED(mutex_);

  // A paused consumer asks threads to record nothing, from the drain's next pass on. Its chunks
  // still hold what sources add, and what other consumers ask for.
  void SetPaused(bool paused) ABSL_LOCKS_EXCLUDED(mutex_);

  // The next chunk if one is queued, without waiting.
  std::shared_ptr<const trace::Chunk> TryNext() ABSL_LOCKS_EXCLUDED(mutex_);

  // Waits for the next chunk. Null after the last.
  std::shared_ptr<const trace::Chunk> Next() ABSL_LOCKS_EXCLUDED(mutex_);

  // Asks for the window to end now. What was recorded is still delivered.
  void Stop(Ending ending = Ending::kStopped) ABSL_LOCKS_EXCLUDED(mutex_);

  // Makes `end_ns` the window's deadline, unless it has an earlier one.
  void Shorten(int64_t end_ns) ABSL_LOCKS_EXCLUDED(mutex_);

  // Stops, and drops everything that is queued or still to come. For a reader that has gone.
  void Abandon() ABSL_LOCKS_EXCLUDED(mutex_);

  // Set once the window has closed: before any chunk with a later event is queued.
  std::optional<End> end() const ABSL_LOCKS_EXCLUDED(mutex_);

  trace::Dropped dropped() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  friend class Recorder;
  friend class Session;

  bool finished() const ABSL_LOCKS_EXCLUDED(mutex_);
  bool started() const ABSL_LOCKS_EXCLUDED(mutex_);
  std::optional<Ending> stop_request() const ABSL_LOCKS_EXCLUDED(mutex_);
  int64_t latest_end_ns() const ABSL_LOCKS_EXCLUDED(mutex_);
  bool paused() const ABSL_LOCKS_EXCLUDED(mutex_);
  std::shared_ptr<const trace::Chunk> Pop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Open(int64_t start_ns, std::vector<SourceReport> sources) ABSL_LOCKS_EXCLUDED(mutex_);
  void Close(const End& end) ABSL_LOCKS_EXCLUDED(mutex_);
  // Drops the chunk, and counts its events, if the queue already holds `budget_bytes`.
  void Offer(std::shared_ptr<const trace::Chunk> chunk, size_t budget_bytes)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Sets every count but `slow_reader`, which is the consumer's own.
  void SetRecorderDrops(trace::Dropped dropped) ABSL_LOCKS_EXCLUDED(mutex_);
  void SetSources(std::vector<SourceReport> sources) ABSL_LOCKS_EXCLUDED(mutex_);
  void Finish() ABSL_LOCKS_EXCLUDED(mutex_);

  const ConsumerOptions options_;
  mutable Mutex mutex_;
  CondVar changed_;
  std::optional<int64_t> start_ns_ ABSL_GUARDED_BY(mutex_);
  std::optional<Ending> stop_request_ ABSL_GUARDED_BY(mutex_);
  int64_t latest_end_ns_ ABSL_GUARDED_BY(mutex_) = std::numeric_limits<int64_t>::max();
  std::optional<End> end_ ABSL_GUARDED_BY(mutex_);
  std::vector<SourceReport> sources_ ABSL_GUARDED_BY(mutex_);
  bool paused_ ABSL_GUARDED_BY(mutex_) = false;
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<std::shared_ptr<const trace::Chunk>> queue_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  trace::Dropped dropped_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_CONSUMER_H_

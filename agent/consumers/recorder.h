// The process's one recorder: the arena that threads record into, and the thread that drains it
// for any number of consumers. It knows nothing of where chunks go. Thread-safe.
//
//   absl::StatusOr<Recorder*> recorder = Recorder::Start({});
//   absl::StatusOr<std::shared_ptr<Consumer>> consumer = (*recorder)->Subscribe(options);

#ifndef PROFCTL_AGENT_CONSUMERS_RECORDER_H_
#define PROFCTL_AGENT_CONSUMERS_RECORDER_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/consumers/consumer.h"
#include "agent/drain/drain.h"
#include "agent/os/background_thread.h"
#include "agent/record/arena.h"
#include "agent/record/clock.h"
#include "base/mutex.h"

namespace profctl::agent {

struct RecorderOptions {
  // The cap on event memory: threads' buffers, open spans and the consumers' queues together.
  size_t memory_bytes = size_t{64} << 20;
  std::shared_ptr<const Clock> clock = std::make_shared<Clock>();
  // False times spans with the monotonic clock even where the time-stamp counter is reliable.
  bool allow_tsc = true;
};

// Fails in a process that was forked from one with a recorder.
absl::Status CheckNotForked();

class Recorder {
 public:
  // Makes the recorder at the first call, and returns the same one after that, whatever the
  // options. It is never destroyed, so threads may record while the process exits.
  static absl::StatusOr<Recorder*> Start(const RecorderOptions& options);

  const Clock& clock() const { return *options_.clock; }

  // How much of the memory cap a ring may take. The rest of the queues' share is left to captures.
  size_t ring_bytes() const;

  // Adds a consumer. The first one reserves the arena, and the thread runs only while there is one.
  // If memory runs out later, every consumer ends as failed, except that a ring which had opened
  // starts again. After any failure, a later call may succeed.
  absl::StatusOr<std::shared_ptr<Consumer>> Subscribe(const ConsumerOptions& options)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Has the drain make a pass now. Returns once everything recorded before the call is in the
  // consumers' queues, and their stops and pauses have taken effect.
  void Flush() ABSL_LOCKS_EXCLUDED(mutex_);

  // If every consumer has been stopped, waits up to a second for the drain's thread to end. Left
  // behind as the process's last thread, it would run the exit handlers with signals blocked.
  void JoinIfUnused() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Subscriber {
    std::shared_ptr<Consumer> consumer;
    bool in_session = false;
  };

  explicit Recorder(RecorderOptions options) : options_(std::move(options)) {}

  absl::Status ReserveArena() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Run() ABSL_LOCKS_EXCLUDED(mutex_);
  void RunSession() ABSL_LOCKS_EXCLUDED(mutex_);
  void ForgetFinished() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FailSubscribers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const RecorderOptions options_;
  // Set once, before the first thread starts.
  std::unique_ptr<Arena> arena_;
  std::optional<Drain> drain_;
  Mutex mutex_;
  CondVar changed_;
  uint64_t flushes_asked_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t flushes_done_ ABSL_GUARDED_BY(mutex_) = 0;
  BackgroundThread thread_ ABSL_GUARDED_BY(mutex_);
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Subscriber> subscribers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_RECORDER_H_

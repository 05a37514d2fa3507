// The process's one recorder: the arena that threads record into, and the thread that drains it
// for any number of consumers. It knows nothing of where chunks go. Thread-safe.
//
//   absl::StatusOr<Recorder*> recorder = Recorder::Start({});
//   absl::StatusOr<std::shared_ptr<Consumer>> consumer = (*recorder)->Subscribe(options);

#ifndef PROFCTL_AGENT_CONSUMERS_RECORDER_H_
#define PROFCTL_AGENT_CONSUMERS_RECORDER_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/consumers/consumer.h"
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

  // Adds a consumer. Until the first call the recorder has no thread and touches no memory.
  absl::StatusOr<std::shared_ptr<Consumer>> Subscribe(const ConsumerOptions& options)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Has the drain make a pass now. Returns once everything recorded before the call is in the
  // consumers' queues, and their stops and pauses have taken effect.
  void Flush() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  explicit Recorder(const RecorderOptions& options);

  void Run() ABSL_LOCKS_EXCLUDED(mutex_);
  [[noreturn]] void RunSessions() ABSL_LOCKS_EXCLUDED(mutex_);

  const RecorderOptions options_;
  Arena arena_;
  Mutex mutex_;
  CondVar changed_;
  uint64_t flushes_asked_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t flushes_done_ ABSL_GUARDED_BY(mutex_) = 0;
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::shared_ptr<Consumer>> arrivals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_RECORDER_H_

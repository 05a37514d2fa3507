// Admits one remote capture at a time. Thread-safe.

#ifndef PROFCTL_SERVER_SERVICE_CAPTURE_SLOT_H_
#define PROFCTL_SERVER_SERVICE_CAPTURE_SLOT_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "agent/consumers/consumer.h"
#include "agent/consumers/recorder.h"
#include "base/mutex.h"

namespace profctl::server {

class CaptureSlot {
 public:
  // Holds the slot. Destroying it ends the capture.
  class Lease {
   public:
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    uint64_t id() const { return id_; }
    agent::Consumer& consumer() const { return *consumer_; }

    // Says that the client has just taken a message.
    void NoteProgress() const;

   private:
    friend class CaptureSlot;

    Lease(CaptureSlot& slot, uint64_t id, std::shared_ptr<agent::Consumer> consumer,
          std::function<void()> cancel);

    CaptureSlot& slot_;
    const uint64_t id_;
    const std::shared_ptr<agent::Consumer> consumer_;
    const std::function<void()> cancel_;
  };

  // The process's slot.
  static CaptureSlot& Get();

  // Starts a capture, or fails with AlreadyExists. `cancel` aborts the caller's stream. It is
  // called if the window has closed, the client has stopped reading, and another client wants the
  // slot.
  absl::StatusOr<std::unique_ptr<Lease>> Claim(agent::Recorder& recorder,
                                               const agent::ConsumerOptions& options,
                                               std::function<void()> cancel)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Ends the capture with this id, or any if it is 0. Returns whether there was one.
  bool Stop(uint64_t id, agent::Consumer::Ending ending) ABSL_LOCKS_EXCLUDED(mutex_);

  // Brings the deadline of the capture with this id forward to `end_ns`, on the worker's clock.
  void Shorten(uint64_t id, int64_t end_ns) ABSL_LOCKS_EXCLUDED(mutex_);

  // Returns whether the slot became free within `timeout_ns`.
  bool WaitUntilFree(int64_t timeout_ns) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  bool WaitLocked(int64_t timeout_ns) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  CondVar freed_;
  const Lease* holder_ ABSL_GUARDED_BY(mutex_) = nullptr;
  int64_t progress_ns_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t deadline_ns_ ABSL_GUARDED_BY(mutex_) = 0;  // On the worker's clock.
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_CAPTURE_SLOT_H_

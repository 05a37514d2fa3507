// Starts the agent's threads, and keeps them out of the job's way:
//
// - They block signals. Otherwise one that the job blocks in order to wait for it would be
//   delivered to them, and kill the process.
// - They have descriptors of their own, which the job can neither close nor replace.
// - They give back their copy of the job's thread-local data, and have small stacks.
// - They do not keep the process alive once the job's last thread has ended.
//
//   ASSIGN_OR_RETURN(BackgroundThread thread, StartBackgroundThread("profctl-drain", Run));
//   thread.Join();

#ifndef PROFCTL_AGENT_OS_BACKGROUND_THREAD_H_
#define PROFCTL_AGENT_OS_BACKGROUND_THREAD_H_

#include <pthread.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"

namespace profctl::agent {

// Destroying it lets the thread run on.
class BackgroundThread {
 public:
  BackgroundThread() = default;
  explicit BackgroundThread(pthread_t thread) : thread_(thread) {}
  BackgroundThread(BackgroundThread&& other) noexcept : thread_(std::exchange(other.thread_, {})) {}
  BackgroundThread& operator=(BackgroundThread&& other) noexcept {
    std::swap(thread_, other.thread_);
    return *this;
  }
  ~BackgroundThread() {
    if (thread_) pthread_detach(*thread_);
  }

  // Does nothing if there is no thread.
  void Join() {
    if (const auto thread = std::exchange(thread_, {})) pthread_join(*thread, nullptr);
  }

 private:
  std::optional<pthread_t> thread_;
};

enum class ThreadKind : uint8_t {
  // Started by one of the job's threads, it gets a new and empty descriptor table. Started by one
  // of the agent's, it shares that one's.
  kPlain,
  // The same, for a thread that may wait for the whole life of the job. glibc reserves 64 MiB of
  // address space at a thread's first allocation, so this one makes none until it has work, and
  // calls PrepareToAllocate then.
  kDormant,
  // It shares the job's descriptors, as a thread must that calls a library of the job's, such as
  // CUDA. It should open none.
  kJobsDescriptors,
};

// Returns once the thread runs. `name` is a literal of at most 15 characters that begins with
// "profctl". An exception that leaves `body` ends only that thread.
absl::StatusOr<BackgroundThread> StartBackgroundThread(const char* name, std::function<void()> body,
                                                       ThreadKind kind = ThreadKind::kPlain);

// A thread's first exception, or use of a library, needs memory, and glibc aborts if there is none.
// This takes that memory now, or returns false.
bool PrepareToAllocate();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_OS_BACKGROUND_THREAD_H_

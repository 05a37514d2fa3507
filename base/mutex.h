// A mutex and a condition variable with thread annotations, for the control path.
//
// Abseil's mutex comes prebuilt, so ThreadSanitizer cannot see it, and std::condition_variable
// times its waits on the wall clock when built for glibc 2.28.

#ifndef PROFCTL_BASE_MUTEX_H_
#define PROFCTL_BASE_MUTEX_H_

#include <pthread.h>

#include <cstdint>
#include <ctime>

#include "absl/base/thread_annotations.h"
#include "base/system_clock.h"

namespace profctl {

class ABSL_LOCKABLE Mutex {
 public:
  constexpr Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { pthread_mutex_lock(&mutex_); }
  bool TryLock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) {
    return pthread_mutex_trylock(&mutex_) == 0;
  }
  void Unlock() ABSL_UNLOCK_FUNCTION() { pthread_mutex_unlock(&mutex_); }

 private:
  friend class CondVar;

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.Lock();
  }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.Unlock(); }

 private:
  Mutex& mutex_;
};

// Waits may end early for no reason.
class CondVar {
 public:
  CondVar() {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition_, &attributes);
    pthread_condattr_destroy(&attributes);
  }
  CondVar(const CondVar&) = delete;
  CondVar& operator=(const CondVar&) = delete;
  ~CondVar() { pthread_cond_destroy(&condition_); }

  void Wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    pthread_cond_wait(&condition_, &mutex.mutex_);
  }

  void WaitFor(Mutex& mutex, int64_t ns) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    const int64_t until_ns = ReadClockNs(CLOCK_MONOTONIC) + ns;
    const timespec until{until_ns / 1'000'000'000, until_ns % 1'000'000'000};
    pthread_cond_timedwait(&condition_, &mutex.mutex_, &until);
  }

  void SignalAll() { pthread_cond_broadcast(&condition_); }

 private:
  pthread_cond_t condition_{};
};

}  // namespace profctl

#endif  // PROFCTL_BASE_MUTEX_H_

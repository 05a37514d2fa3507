// Turns the records of one thread's context switches into off-CPU intervals. Not thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_SCHEDULER_SWITCH_FOLLOWER_H_
#define PROFCTL_AGENT_SOURCES_SCHEDULER_SWITCH_FOLLOWER_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "agent/os/perf_ring.h"
#include "agent/sources/source.h"

namespace profctl::agent {

class SwitchFollower {
 public:
  SwitchFollower(uint32_t tid, int64_t clock_offset_ns)
      : tid_(tid), clock_offset_ns_(clock_offset_ns) {}

  // Opens a ring of `bytes`. If one is open already, it switches over without losing records.
  absl::Status Open(size_t bytes, SourceSink& sink);

  // Call it just after the first Open. Returns whether the thread has been on a CPU only once, so
  // that no interval has been missed. The thread has done nothing that matters before
  // `earliest_ns`.
  bool CatchUpWithNewThread(int64_t earliest_ns);

  struct Reading {
    bool crowded = false;  // A larger ring would be safer.
    bool lost = false;     // Some intervals since the last call are missing.
  };
  // Adds the intervals that have ended.
  Reading Read(SourceSink& sink);

  // Adds the interval in progress as far as `now_ns`, if that part is at least `min_ns` long.
  // `now_ns` was read before the last call of Read.
  void AddInProgress(int64_t now_ns, int64_t min_ns, SourceSink& sink);

  size_t ring_bytes() const { return ring_.bytes(); }
  bool has_run() const { return has_run_; }

 private:
  void GuessState();
  void AddUntil(int64_t end_ns, SourceSink& sink);

  uint32_t tid_;
  int64_t clock_offset_ns_;
  PerfRing ring_;
  int64_t known_ns_ = 0;  // Everything before this has been added.
  bool off_ = false;
  bool preempted_ = false;
  bool has_run_ = false;
  // Until its first record, the thread is assumed to be off the CPU while its CPU time stays at
  // this value.
  std::optional<int64_t> guessed_at_cpu_ns_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SCHEDULER_SWITCH_FOLLOWER_H_

// Holds what sources have added until the drain reaches it, sorted by thread. Only the drain's
// thread uses it.

#ifndef PROFCTL_AGENT_DRAIN_SOURCE_EVENTS_H_
#define PROFCTL_AGENT_DRAIN_SOURCE_EVENTS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "agent/drain/packer.h"
#include "agent/drain/source_spans.h"
#include "agent/sources/source.h"
#include "base/hash_table.h"

namespace profctl::agent {

// Times here are on the worker's clock.
class SourceEvents final : public SourceSink {
 public:
  struct Instant {
    int64_t time_ns;
    trace::Kind kind;
    std::string name;
    std::string args;
  };

  struct Thread {
    // Returns the instants up to `until_ns`, in order of time.
    std::span<const Instant> Due(int64_t until_ns);
    void Remove(size_t count) { instants.erase(instants.begin(), instants.begin() + count); }

    std::vector<Instant> instants;
    bool scheduled = false;
    // Kept so that a thread has one track before it first records, and after it has exited.
    uint64_t track_id = 0;
    std::string name;
    bool has_had_log = false;
    int64_t packed_ns = -trace::kMaxTimeNs;
  };

  // Sets the offset that converts the sources' times to the worker's clock.
  void set_offset_ns(int64_t offset_ns) { offset_ns_ = offset_ns; }

  void AddToThread(uint32_t tid, int64_t time_ns, const trace::Name& name,
                   trace::Args args) override;
  void AddToProcess(int64_t time_ns, const trace::Name& name, trace::Args args) override;
  void SetScheduled(uint32_t tid, bool scheduled) override { threads_[tid].scheduled = scheduled; }
  void CountDropped(uint64_t events) override { dropped_ += events; }
  void AddSpan(const SourceTrack& track, int64_t start_ns, int64_t end_ns, const trace::Name& name,
               trace::Args args) override;
  void CountGpuDropped(uint64_t events) override { gpu_dropped_ += events; }

  // Null if no source has mentioned the thread.
  Thread* Find(uint32_t tid);

  // Threads have the odd track ids, and lanes the even ones.
  uint64_t NewTrackId() { return (2 * track_count_++) + 1; }

  // Packs the events up to `until_ns` that no LogReader has merged.
  void PackRest(Packer& packer, int64_t until_ns);

  // Call these three when sources have stopped.
  void ForgetScheduling();
  void ForgetSpans() { spans_ = {}; }
  void Clear() { threads_ = {}; }

  uint64_t dropped() const { return dropped_; }
  uint64_t gpu_dropped() const { return gpu_dropped_; }

 private:
  HashMap<uint32_t, Thread> threads_;     // The process itself is 0.
  HashMap<uint64_t, SourceSpans> spans_;  // By their track's id.
  int64_t offset_ns_ = 0;
  uint64_t track_count_ = 0;
  uint64_t dropped_ = 0;
  uint64_t gpu_dropped_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DRAIN_SOURCE_EVENTS_H_

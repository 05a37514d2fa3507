// Puts spans that end on another thread onto lanes: tracks of their own, each holding one span at
// a time. Readers and formats then need no second kind of span. Only the drain's thread uses it.

#ifndef PROFCTL_AGENT_DRAIN_ASYNC_LANES_H_
#define PROFCTL_AGENT_DRAIN_ASYNC_LANES_H_

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "agent/drain/kept_event.h"
#include "agent/drain/packer.h"
#include "agent/record/arena.h"

namespace profctl::agent {

class AsyncLanes {
 public:
  AsyncLanes(Arena& arena, KeptBudget& budget) : arena_(arena), budget_(budget) {}

  // Packs a span whose begin was read from a thread's log. It starts a segment of its own.
  void Begin(Packer& packer, uint32_t slot, const trace::Name& name, trace::Args args,
             int64_t start_ns);

  // A time just before spans were last switched on, for those whose start was not recorded.
  int64_t earlier_ns() const { return earlier_ns_; }
  void set_earlier_ns(int64_t ns) { earlier_ns_ = ns; }

  // Packs the ends of the spans that have ended since the last call.
  void Collect(Packer& packer);

  void RepeatOpenSpans(Packer& packer) const;

  // Restarts the numbering of lanes, if none is in use. Call it between captures.
  void Reset();

 private:
  // Steps, collectives and other spans each have lanes of their own.
  struct Pool {
    std::multimap<int64_t, uint32_t> free;  // Free lanes, by when their last span ended.
    uint32_t count = 0;
  };
  struct Lane {
    uint32_t pool;
    uint32_t index;
  };
  struct OpenSpan {
    uint32_t slot;
    Lane lane;
    int64_t start_ns;
    KeptEvent event;
    bool is_packed = false;
  };

  static void Repeat(Packer& packer, const OpenSpan& span);
  static void StartSegment(Packer& packer, Lane lane, size_t reopened, int64_t start_ns);
  Lane TakeLane(trace::Kind kind, int64_t start_ns);
  bool HasEnded(uint32_t slot) const;
  // Packs the end of a span that has ended, and frees its lane and its slot.
  void PackEnd(Packer& packer, uint32_t slot, Lane lane, int64_t start_ns);

  Arena& arena_;
  KeptBudget& budget_;
  std::vector<OpenSpan> open_;
  std::array<Pool, 3> pools_;
  int64_t earlier_ns_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DRAIN_ASYNC_LANES_H_

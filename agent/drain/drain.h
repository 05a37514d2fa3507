// Moves what every thread has published into a packer. It outlives captures, since spans may stay
// open from one to the next. Only the drain's thread uses it.
//
// A failed allocation spoils only the packer. A record counts as read once all that it needs has
// been allocated, so after Rest the drain can go on with another packer.

#ifndef PROFCTL_AGENT_DRAIN_DRAIN_H_
#define PROFCTL_AGENT_DRAIN_DRAIN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "agent/drain/async_lanes.h"
#include "agent/drain/kept_event.h"
#include "agent/drain/log_reader.h"
#include "agent/drain/packer.h"
#include "agent/drain/source_events.h"
#include "agent/record/arena.h"
#include "trace/model/capture_info.h"

namespace profctl::agent {

class Drain {
 public:
  Drain(Arena& arena, size_t kept_bytes)
      : arena_(arena), budget_{kept_bytes}, lanes_(arena, budget_) {}

  // Where sources put their events.
  SourceEvents& added() { return added_; }

  // The ids of the live threads that have a log. Valid until the next call.
  std::span<const uint32_t> RecordingTids();

  // One pass over all threads, part-filled buffers included. It stops at `until_ns`, up to which
  // sources have added everything, so that each of their events lands in the right span.
  void Collect(Packer& packer, int64_t until_ns);

  // Packs a segment for each track with an open span, also where nothing has happened.
  void RepeatOpenSpans(Packer& packer);

  // Call this before spans are switched on. Those that are open already get this start.
  void NoteSpansBegin(int64_t earlier_ns) { lanes_.set_earlier_ns(earlier_ns); }

  // Reserves `bytes` of the threads' buffers for a source, until the next call.
  void SetAside(size_t bytes) { arena_.SetAside(bytes); }

  // Releases as much memory as it can. Call it only while nothing records.
  void Rest();

  // The drops since the process began, as of the last pass.
  trace::Dropped dropped() const;

 private:
  std::unique_ptr<LogReader> StartReading(const ThreadLog& log, Packer& packer);

  Arena& arena_;
  KeptBudget budget_;
  AsyncLanes lanes_;
  std::vector<std::unique_ptr<LogReader>> readers_;  // By the log's index.
  SourceEvents added_;
  std::vector<uint32_t> tids_;
  trace::Dropped dropped_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DRAIN_DRAIN_H_

// Moves what every thread has published into a packer. It outlives captures, since spans may stay
// open from one to the next. Only the drain's thread uses it.

#ifndef PROFCTL_AGENT_DRAIN_H_
#define PROFCTL_AGENT_DRAIN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "agent/arena.h"
#include "agent/async_lanes.h"
#include "agent/kept_event.h"
#include "agent/log_reader.h"
#include "agent/packer.h"
#include "trace/capture_info.h"

namespace profctl::agent {

class Drain {
 public:
  Drain(Arena& arena, size_t kept_bytes)
      : arena_(arena), budget_{kept_bytes}, lanes_(arena, budget_) {}

  // One pass over all threads, part-filled buffers included.
  void Collect(Packer& packer);

  // Packs a segment for each track with an open span, also where nothing has happened.
  void RepeatOpenSpans(Packer& packer);

  // Gives back what memory it can. For while nothing records.
  void Rest();

  // Since the process began, as of the last pass.
  trace::Dropped dropped() const;

 private:
  Arena& arena_;
  KeptBudget budget_;
  AsyncLanes lanes_;
  std::vector<std::unique_ptr<LogReader>> readers_;  // By the log's index.
  uint64_t thread_count_ = 0;
  trace::Dropped dropped_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DRAIN_H_

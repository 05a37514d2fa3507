// Follows one thread's log: packs its new records, returns its used buffers, and knows which of
// its spans are open. Only the drain's thread uses it.

#ifndef PROFCTL_AGENT_DRAIN_LOG_READER_H_
#define PROFCTL_AGENT_DRAIN_LOG_READER_H_

#include <cstdint>
#include <vector>

#include "agent/drain/async_lanes.h"
#include "agent/drain/kept_event.h"
#include "agent/drain/packer.h"
#include "agent/drain/source_events.h"
#include "agent/record/arena.h"
#include "trace/model/capture_info.h"

namespace profctl::agent {

class LogReader {
 public:
  // `log` is live or has exited.
  LogReader(Arena& arena, const ThreadLog& log, uint64_t track_id, AsyncLanes& lanes,
            KeptBudget& budget, Packer& packer);

  // Packs what the thread has published up to `until_ns`, merged with the sources' events in
  // `added`, which may be null. Returns whether it has caught up with the thread.
  bool Collect(Packer& packer, SourceEvents::Thread* added, int64_t until_ns);

  // Adds the thread's new drops to `dropped`.
  void CountDrops(trace::Dropped& dropped);

  // After the thread has exited and been collected: cuts its open spans and returns its buffer.
  void Close(Packer& packer);

  void RepeatOpenSpans(Packer& packer);

 private:
  struct OpenSpan {
    int64_t start_ns;
    uint32_t site;  // 0 if the name is in `kept_`.
  };

  void StartSegment(Packer& packer);
  void PackUntil(Packer& packer, const WordClock& clock, const Word* end, int64_t until_ns);
  void PackPlainSpans(Packer& packer, const WordClock& clock, const Word* end, int64_t until_ns);
  void PackEvent(Packer& packer, const WordClock& clock);
  void PackCut(Packer& packer, const WordClock& clock);
  bool IsSegmentLong(const trace::ChunkEncoder& encoder) const;
  void PopKept();

  Arena& arena_;
  const ThreadLog& log_;
  AsyncLanes& lanes_;
  KeptBudget& budget_;
  trace::Track track_;
  uint32_t buffer_;
  const Word* next_;
  int64_t last_ns_;
  bool in_segment_ = false;
  std::vector<OpenSpan> open_;
  std::vector<KeptEvent> kept_;
  size_t kept_bytes_ = 0;
  trace::Dropped dropped_;  // The log's counts when they were last read.
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DRAIN_LOG_READER_H_

#include "agent/drain/drain.h"

namespace profctl::agent {

std::span<const uint32_t> Drain::RecordingTids() {
  tids_.clear();
  for (uint32_t index = 0; index < arena_.logs.touched(); ++index) {
    const ThreadLog& log = arena_.logs[index];
    if (log.state.load(std::memory_order_acquire) == ThreadLog::State::kLive)
      tids_.push_back(log.tid);
  }
  return tids_;
}

std::unique_ptr<LogReader> Drain::StartReading(const ThreadLog& log, Packer& packer) {
  // If the known track has already had a log, it belongs to an earlier thread with the same tid.
  const SourceEvents::Thread* known = added_.Find(log.tid);
  const bool has_track = known != nullptr && known->track_id != 0 && !known->has_had_log;
  return std::make_unique<LogReader>(arena_, log, has_track ? known->track_id : added_.NewTrackId(),
                                     lanes_, budget_, packer);
}

void Drain::Collect(Packer& packer, int64_t until_ns) {
  packer.scale().Update();
  lanes_.Collect(packer);
  readers_.resize(arena_.logs.touched());
  for (uint32_t index = 0; index < readers_.size(); ++index) {
    ThreadLog& log = arena_.logs[index];
    // Read before the cursor, so that an exited thread's last records are seen.
    const ThreadLog::State state = log.state.load(std::memory_order_acquire);
    if (state == ThreadLog::State::kFree) continue;
    std::unique_ptr<LogReader>& reader = readers_[index];
    if (reader == nullptr) reader = StartReading(log, packer);
    reader->CountDrops(dropped_);
    const bool caught_up = reader->Collect(packer, added_.Find(log.tid), until_ns);
    if (state == ThreadLog::State::kExited && caught_up) {
      reader->Close(packer);
      reader.reset();
      // Relaxed: returning the log publishes it.
      log.state.store(ThreadLog::State::kFree, std::memory_order_relaxed);
      arena_.logs.Return(index);
    }
  }
  added_.PackRest(packer, until_ns);
}

void Drain::RepeatOpenSpans(Packer& packer) {
  lanes_.RepeatOpenSpans(packer);
  for (const std::unique_ptr<LogReader>& reader : readers_) {
    if (reader != nullptr) reader->RepeatOpenSpans(packer);
  }
}

void Drain::Rest() {
  lanes_.Reset();
  added_.Clear();
  added_.ForgetSpans();
  arena_.SetAside(0);
  arena_.ReleaseBuffers();
}

trace::Dropped Drain::dropped() const {
  trace::Dropped dropped = dropped_;
  // Relaxed: only a count.
  dropped.buffers_full +=
      arena_.dropped_without_log.load(std::memory_order_relaxed) + added_.dropped();
  dropped.gpu = added_.gpu_dropped();
  dropped.out_of_order = arena_.ends_out_of_order.load(std::memory_order_relaxed);
  return dropped;
}

}  // namespace profctl::agent

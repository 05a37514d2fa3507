#include "agent/drain.h"

namespace profctl::agent {

void Drain::Collect(Packer& packer) {
  packer.scale().Update();
  lanes_.Collect(packer);
  readers_.resize(arena_.logs.touched());
  for (uint32_t index = 0; index < readers_.size(); ++index) {
    ThreadLog& log = arena_.logs[index];
    // Read before the cursor, so that an exited thread's last records are seen.
    const ThreadLog::State state = log.state.load(std::memory_order_acquire);
    if (state == ThreadLog::State::kFree) continue;
    std::unique_ptr<LogReader>& reader = readers_[index];
    if (reader == nullptr) {
      // Lanes have the even track ids.
      const uint64_t track_id = (2 * thread_count_++) + 1;
      reader = std::make_unique<LogReader>(arena_, log, track_id, lanes_, budget_, packer);
    }
    reader->Collect(packer, dropped_);
    if (state == ThreadLog::State::kExited) {
      reader->Close(packer);
      reader.reset();
      // Relaxed: returning the log publishes it.
      log.state.store(ThreadLog::State::kFree, std::memory_order_relaxed);
      arena_.logs.Return(index);
    }
  }
}

void Drain::RepeatOpenSpans(Packer& packer) {
  lanes_.RepeatOpenSpans(packer);
  for (const std::unique_ptr<LogReader>& reader : readers_) {
    if (reader != nullptr) reader->RepeatOpenSpans(packer);
  }
}

void Drain::Rest() {
  lanes_.Reset();
  arena_.ReleaseBuffers();
}

trace::Dropped Drain::dropped() const {
  trace::Dropped dropped = dropped_;
  // Relaxed: only a count.
  dropped.buffers_full += arena_.dropped_without_log.load(std::memory_order_relaxed);
  return dropped;
}

}  // namespace profctl::agent

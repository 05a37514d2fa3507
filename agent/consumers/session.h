// A stretch of time in which the recorder has consumers. It opens and closes their windows, keeps
// the recorded categories at the union of theirs, and hands each chunk to all of them. Only the
// drain's thread uses it.

#ifndef PROFCTL_AGENT_CONSUMERS_SESSION_H_
#define PROFCTL_AGENT_CONSUMERS_SESSION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "agent/consumers/consumer.h"
#include "agent/consumers/running_sources.h"
#include "agent/drain/drain.h"
#include "agent/drain/packer.h"
#include "agent/record/clock.h"

namespace profctl::agent {

class Session {
 public:
  struct Budget {
    size_t chunk_bytes;
    size_t queue_bytes;  // For all consumers together.
    size_t source_bytes;
  };

  Session(const Clock& clock, Drain& drain, const Budget& budget);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Stops recording. Any remaining consumer is left unfinished.
  ~Session();

  void Add(std::shared_ptr<Consumer> consumer);
  bool empty() const { return members_.empty(); }

  // Does whatever work is due, and returns the nanoseconds until more is. With `seal`, it also
  // delivers everything packed so far.
  int64_t Advance(bool seal);

 private:
  enum class Stage : uint8_t {
    kWaiting,
    kOpen,
    kClosed,     // Needs one more full pass, once its sources have settled.
    kFinishing,  // The current pass is its last.
  };

  struct Member {
    // Null unless the consumer has a ring and its window is open.
    Ring* ring() const { return stage == Stage::kOpen ? consumer->options().ring.get() : nullptr; }

    std::shared_ptr<Consumer> consumer;
    Stage stage = Stage::kWaiting;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    trace::Dropped dropped_before;
    bool settling = false;
    std::optional<uint64_t> ring_request;  // The read request that this pass answers.
  };

  // `now_ns` is the time of the window that is opening, if one is.
  void PublishCategories(std::optional<int64_t> now_ns = {}) const;
  uint32_t CategoriesAt(Stage stage) const;
  void Collect(bool closing);
  void OpenDueWindows();
  void CloseDueWindows();
  void FinishClosedWindows();
  // Packs the open spans into chunks of their own, and returns those chunks.
  std::vector<std::shared_ptr<const trace::Chunk>> SendOpenSpans();
  void MeetRingRequests(int64_t end_ns);
  void Deliver(const trace::ChunkEncoder& encoder, absl::FunctionRef<trace::Chunk()> seal);
  void ReportDrops();

  const Clock& clock_;
  Drain& drain_;
  const size_t queue_bytes_;
  std::vector<Member> members_;
  bool sending_open_spans_ = false;
  std::vector<std::shared_ptr<const trace::Chunk>> open_span_chunks_;
  RunningSources sources_;
  Packer packer_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_CONSUMERS_SESSION_H_

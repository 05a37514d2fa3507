#include "agent/sources/cupti/tracer.h"

#include <cstdlib>
#include <exception>
#include <iterator>
#include <limits>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "agent/os/background_thread.h"
#include "agent/record/this_thread.h"
#include "agent/sources/cupti/buffers.h"
#include "agent/sources/cupti/library.h"
#include "agent/sources/cupti/parser.h"
#include "agent/sources/cupti/subscription.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::agent::gpu {

// All under Turn's mutex.
struct Tracer::Mailbox {
  News news;
  size_t record_bytes = 0;
  std::optional<int64_t> end_ns;
  bool abandoned = false;
};

namespace {

constexpr int64_t kLookNs = 5'000'000;
constexpr int64_t kFlushNs = 100'000'000;
// For the work that is under way at the end. A server that shuts down waits 700 ms in all.
constexpr int64_t kGraceNs = 400'000'000;
constexpr int64_t kExitPatienceNs = 2'000'000'000;

// The shares of the memory. The source has a quarter for the records that it holds back and packs.
size_t AllBuffersBytes(size_t bytes) { return bytes / 8 * 5; }
size_t MailboxBytes(size_t bytes) { return bytes / 16; }
size_t NameBytes(size_t bytes) { return bytes / 16; }

// Whose turn it is to use CUPTI.
struct Turn {
  Mutex mutex;
  CondVar changed;
  bool taken ABSL_GUARDED_BY(mutex) = false;
  bool exiting ABSL_GUARDED_BY(mutex) = false;
};

Turn& TheTurn() {
  static absl::NoDestructor<Turn> turn;
  return *turn;
}

// Gets the thread out of CUPTI before exit() destroys that.
void BeforeExit() {
  if (InForkedChild()) return;
  Turn& turn = TheTurn();
  const MutexLock lock(turn.mutex);
  if (std::exchange(turn.exiting, true)) return;
  turn.changed.SignalAll();
  const int64_t until_ns = MonotonicNs() + kExitPatienceNs;
  while (turn.taken && MonotonicNs() < until_ns) turn.changed.WaitFor(turn.mutex, kLookNs);
}

// The thread's side.
class Run {
 public:
  Run(Tracer::Mailbox& mailbox, size_t memory_bytes)
      : mailbox_(mailbox), memory_bytes_(memory_bytes) {}

  void Do() {
    const bool has_turn = TakeTurn();
    absl::Status status = absl::CancelledError("the process is exiting");
    bool failed = false;
    try {
      if (has_turn) status = Trace();
    } catch (const std::exception&) {
      status = absl::Status(absl::StatusCode::kResourceExhausted, "out of memory");
      failed = true;
    }
    const MutexLock lock(turn_.mutex);
    if (has_turn) turn_.taken = false;
    if (!mailbox_.news.started) mailbox_.news.started = status;
    if (failed) ++mailbox_.news.losses.counts[Losses::kFailedCall];
    mailbox_.news.done = true;
    turn_.changed.SignalAll();
  }

 private:
  bool TakeTurn() {
    const MutexLock lock(turn_.mutex);
    while (turn_.taken && !mailbox_.abandoned) turn_.changed.Wait(turn_.mutex);
    if (mailbox_.abandoned || turn_.exiting) return false;
    return turn_.taken = true;
  }

  // Returns why it could not start.
  absl::Status Trace() {
    // Handlers run last first. This one is for an exit during the start.
    [[maybe_unused]] static const int kRegistered = std::atexit(BeforeExit);
    ASSIGN_OR_RETURN(const Library* library, LoadLibrary());
    Subscription subscription(*library);
    RETURN_IF_ERROR(subscription.Start(AllBuffersBytes(memory_bytes_)));
    // And this one runs before any that CUPTI and CUDA have registered so far.
    std::atexit(BeforeExit);
    Parser parser(*library, subscription.clock_offset_ns(), NameBytes(memory_bytes_));
    {
      const MutexLock lock(turn_.mutex);
      mailbox_.news.started = absl::OkStatus();
    }
    Follow(*library, subscription, parser);
    if (subscription.TakenOver()) Count(Losses::kTakenOver, 1);
    Deliver(parser);
    parser.ExpectUnfinished();
    if (!subscription.Stop().ok()) Count(Losses::kFailedCall, 1);
    if (!subscription.TakenOver()) {
      CountDrops(*library);
      Count(Losses::kBufferKept, Buffers::Get().LentBefore(end_ns_));
    }
    Deliver(parser);
    parser.CountUnfinished(parsed_.losses);
    Post();
    return absl::OkStatus();
  }

  // Until the end, and then until the buffers from before it are back. A plain flush only gives
  // those in which everything has finished, and does not wait for the device.
  void Follow(const Library& library, Subscription& subscription, Parser& parser) {
    for (int64_t flushed_ns = MonotonicNs();;) {
      const bool ending = WaitForEnd();
      parser.EndAt(end_ns_);
      const int64_t now_ns = MonotonicNs();
      if (ending || now_ns - flushed_ns >= kFlushNs || Buffers::Get().Crowded()) {
        if (subscription.TakenOver()) return;
        // If this fails, the records come with the last one, or are counted then.
        library.flush(0);
        CountDrops(library);
        flushed_ns = now_ns;
      }
      Deliver(parser);
      if (ending && (Buffers::Get().LentBefore(end_ns_) == 0 || now_ns - end_ns_ >= kGraceNs)) {
        return;
      }
    }
  }

  // Waits a moment, and says whether the end has come.
  bool WaitForEnd() {
    const MutexLock lock(turn_.mutex);
    turn_.changed.WaitFor(turn_.mutex, kLookNs);
    if (!mailbox_.end_ns && (mailbox_.abandoned || turn_.exiting)) {
      mailbox_.end_ns = MonotonicNs();
    }
    end_ns_ = mailbox_.end_ns.value_or(end_ns_);
    return mailbox_.end_ns.has_value();
  }

  void Count(Losses::Cause cause, uint64_t count) { parsed_.losses.counts[cause] += count; }

  void CountDrops(const Library& library) {
    size_t dropped = 0;
    if (library.take_dropped(nullptr, 0, &dropped) == CUPTI_SUCCESS) {
      Count(Losses::kByCupti, dropped);
    } else if (!std::exchange(count_failed_, true)) {
      Count(Losses::kFailedCall, 1);
    }
    Count(Losses::kNoRoom, Buffers::Get().TakeDiscarded());
  }

  // It stops after as much as there can be at once, so that a busy job cannot keep it here.
  void Deliver(Parser& parser) {
    for (size_t bytes = 0; bytes < 2 * AllBuffersBytes(memory_bytes_);) {
      const std::optional<Buffers::Full> buffer = Buffers::Get().TakeFull();
      if (!buffer) break;
      bytes += buffer->size;
      parser.Parse(*buffer, parsed_);
      if (parsed_.bytes >= MailboxBytes(memory_bytes_) / 4) Post();
    }
    Post();
  }

  // Waits for room. Meanwhile the buffers fill up, and CUPTI counts what it drops.
  void Post() {
    Parsed parsed = std::exchange(parsed_, {});
    const MutexLock lock(turn_.mutex);
    while (!mailbox_.abandoned && mailbox_.record_bytes >= MailboxBytes(memory_bytes_)) {
      turn_.changed.Wait(turn_.mutex);
    }
    if (mailbox_.abandoned) return;
    std::ranges::move(parsed.records, std::back_inserter(mailbox_.news.records));
    mailbox_.record_bytes += parsed.bytes;
    mailbox_.news.losses.Add(parsed.losses);
  }

  Turn& turn_ = TheTurn();
  Tracer::Mailbox& mailbox_;
  const size_t memory_bytes_;
  int64_t end_ns_ = std::numeric_limits<int64_t>::max();
  Parsed parsed_;
  bool count_failed_ = false;
};

}  // namespace

Tracer::Tracer(size_t memory_bytes) : mailbox_(std::make_shared<Mailbox>()) {
  absl::StatusOr<std::thread> thread = StartBackgroundThread(
      "profctl-gpu", [mailbox = mailbox_, memory_bytes] { Run(*mailbox, memory_bytes).Do(); });
  if (thread.ok()) {
    thread->detach();
  } else {
    mailbox_->news = {.started = thread.status(), .done = true};
  }
}

Tracer::~Tracer() {
  const MutexLock lock(TheTurn().mutex);
  mailbox_->abandoned = true;
  TheTurn().changed.SignalAll();
}

void Tracer::Finish() {
  const MutexLock lock(TheTurn().mutex);
  if (!mailbox_->end_ns) mailbox_->end_ns = MonotonicNs();
  TheTurn().changed.SignalAll();
}

Tracer::News Tracer::TakeNews() {
  const MutexLock lock(TheTurn().mutex);
  News& news = mailbox_->news;
  if (std::exchange(mailbox_->record_bytes, 0) > 0) TheTurn().changed.SignalAll();
  return {news.started, std::exchange(news.records, {}), std::exchange(news.losses, {}), news.done};
}

}  // namespace profctl::agent::gpu

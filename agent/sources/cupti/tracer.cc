#include "agent/sources/cupti/tracer.h"

#include <cstdlib>
#include <exception>
#include <iterator>
#include <limits>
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

namespace profctl::agent::cupti {

// Every field is guarded by CuptiOwnership::mutex.
struct Tracer::Mailbox {
  Update update;
  size_t record_bytes = 0;
  std::optional<int64_t> end_ns;
  bool abandoned = false;
};

namespace {

constexpr int64_t kPollNs = 5'000'000;
constexpr int64_t kFlushNs = 100'000'000;
// How long to wait for work that is still running at the end. A server that shuts down waits 700 ms
// in all.
constexpr int64_t kGraceNs = 400'000'000;
constexpr int64_t kExitTimeoutNs = 2'000'000'000;
// How long PyTorch's profiler waits for a tracer. That takes milliseconds, or seconds while CUPTI
// first starts, unless the driver hangs.
constexpr int64_t kYieldTimeoutNs = 30'000'000'000;

// How the memory is divided. The remaining quarter is for the records that the source holds back
// and packs.
size_t AllBuffersBytes(size_t bytes) { return bytes / 8 * 5; }
size_t MailboxBytes(size_t bytes) { return bytes / 16; }
size_t NameBytes(size_t bytes) { return bytes / 16; }

// Lets one tracer's thread at a time use CUPTI.
struct CuptiOwnership {
  enum class Torch : uint8_t { kUnknown, kRunning, kIdle };

  void AwaitRelease(int64_t timeout_ns) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    changed.SignalAll();
    const int64_t until_ns = MonotonicNs() + timeout_ns;
    while (taken && MonotonicNs() < until_ns) changed.WaitFor(mutex, kPollNs);
  }

  Mutex mutex;
  CondVar changed;
  bool taken ABSL_GUARDED_BY(mutex) = false;
  bool exiting ABSL_GUARDED_BY(mutex) = false;
  Torch torch ABSL_GUARDED_BY(mutex) = Torch::kUnknown;
};

CuptiOwnership& Ownership() {
  static absl::NoDestructor<CuptiOwnership> ownership;
  return *ownership;
}

// Gets the tracer's thread out of CUPTI before exit() destroys CUPTI's state.
void BeforeExit() {
  if (InForkedChild()) return;
  CuptiOwnership& ownership = Ownership();
  const MutexLock lock(ownership.mutex);
  if (!std::exchange(ownership.exiting, true)) ownership.AwaitRelease(kExitTimeoutNs);
}

// The work of the tracer's thread. It is made on another, which reads the files that it needs.
class Run {
 public:
  Run(std::shared_ptr<Tracer::Mailbox> mailbox, size_t memory_bytes)
      : shared_mailbox_(std::move(mailbox)), memory_bytes_(memory_bytes) {}

  void Do() {
    absl::Status status;
    bool failed = false;
    try {
      status = AcquireCupti();
      if (status.ok()) status = Trace();
    } catch (const std::exception&) {
      status = no_memory_;
      failed = true;
    }
    const MutexLock lock(ownership_.mutex);
    if (owns_cupti_) ownership_.taken = false;
    if (!mailbox_.update.started) mailbox_.update.started = status;
    if (failed) ++mailbox_.update.losses.counts[Losses::kNoMemory];
    mailbox_.update.done = true;
    ownership_.changed.SignalAll();
  }

 private:
  absl::Status AcquireCupti() {
    const MutexLock lock(ownership_.mutex);
    while (ownership_.taken && !mailbox_.abandoned) ownership_.changed.Wait(ownership_.mutex);
    if (mailbox_.abandoned || ownership_.exiting) {
      return absl::CancelledError("the process is exiting");
    }
    if (ownership_.torch == CuptiOwnership::Torch::kRunning) return AnotherIsTracing();
    torch_is_idle_ = ownership_.torch == CuptiOwnership::Torch::kIdle;
    owns_cupti_ = ownership_.taken = true;
    return absl::OkStatus();
  }

  // Returns an error only if tracing could not start.
  absl::Status Trace() {
    // Exit handlers run in reverse order. This one covers an exit during start-up.
    [[maybe_unused]] static const int kRegistered = std::atexit(BeforeExit);
    ASSIGN_OR_RETURN(const Library* library, LoadLibrary(mapped_, injected_));
    Subscription subscription(*library);
    RETURN_IF_ERROR(subscription.Start(AllBuffersBytes(memory_bytes_), torch_is_idle_));
    // Register again, to run before the handlers that CUPTI and CUDA have registered so far.
    std::atexit(BeforeExit);
    Parser parser(*library, subscription.clock_offset_ns(), NameBytes(memory_bytes_));
    {
      const MutexLock lock(ownership_.mutex);
      mailbox_.update.started = absl::OkStatus();
    }
    Follow(*library, subscription, parser);
    if (yields_ || subscription.TakenOver()) Count(Losses::kTakenOver, 1);
    Deliver(parser);
    parser.ExpectUnfinished();
    if (!subscription.Stop()) Count(Losses::kFailedCall, 1);
    if (!subscription.TakenOver()) {
      CountDrops(*library);
      Count(Losses::kBufferKept, Buffers::Get().OutstandingBefore(end_ns_));
    }
    Deliver(parser);
    parser.CountUnfinished(parsed_.losses);
    Post();
    return absl::OkStatus();
  }

  // Collects records until the end, and then until the buffers issued before the end are back. An
  // unforced flush returns only buffers whose work has all finished, and does not wait for the
  // device.
  void Follow(const Library& library, Subscription& subscription, Parser& parser) {
    for (int64_t flushed_ns = MonotonicNs();;) {
      const bool ending = WaitForEnd();
      parser.EndAt(end_ns_);
      if (yields_) return;
      const int64_t now_ns = MonotonicNs();
      if (ending || now_ns - flushed_ns >= kFlushNs || Buffers::Get().Crowded()) {
        if (subscription.TakenOver()) return;
        // If this flush fails, the records come with the final flush, or are counted as lost then.
        library.flush(0);
        CountDrops(library);
        flushed_ns = now_ns;
      }
      Deliver(parser);
      if (ending &&
          (Buffers::Get().OutstandingBefore(end_ns_) == 0 || now_ns - end_ns_ >= kGraceNs)) {
        return;
      }
    }
  }

  // Waits a moment, and says whether the end has come.
  bool WaitForEnd() {
    const MutexLock lock(ownership_.mutex);
    ownership_.changed.WaitFor(ownership_.mutex, kPollNs);
    yields_ = ownership_.torch == CuptiOwnership::Torch::kRunning;
    if (!mailbox_.end_ns && (mailbox_.abandoned || ownership_.exiting || yields_)) {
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

  // Parses and posts the full buffers. The work is bounded, so that a busy job cannot keep the
  // thread here.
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

  // Moves the parsed records to the mailbox, waiting for room. Meanwhile the buffers fill up, and
  // CUPTI counts what it drops.
  void Post() {
    Parsed parsed = std::exchange(parsed_, {});
    const MutexLock lock(ownership_.mutex);
    while (!mailbox_.abandoned && mailbox_.record_bytes >= MailboxBytes(memory_bytes_)) {
      ownership_.changed.Wait(ownership_.mutex);
    }
    if (mailbox_.abandoned) return;
    std::ranges::move(parsed.records, std::back_inserter(mailbox_.update.records));
    mailbox_.record_bytes += parsed.bytes;
    mailbox_.update.losses.Add(parsed.losses);
  }

  CuptiOwnership& ownership_ = Ownership();
  const std::shared_ptr<Tracer::Mailbox> shared_mailbox_;
  Tracer::Mailbox& mailbox_ = *shared_mailbox_;
  const size_t memory_bytes_;
  const MappedCuda mapped_ = FindMappedCuda();
  const std::string injected_ = FindInjectedCupti();
  const absl::Status no_memory_ = absl::ResourceExhaustedError("the process is out of memory");
  bool owns_cupti_ = false;
  bool torch_is_idle_ = false;
  bool yields_ = false;  // PyTorch's profiler is waiting for CUPTI.
  int64_t end_ns_ = std::numeric_limits<int64_t>::max();
  Parsed parsed_;
  bool count_failed_ = false;
};

}  // namespace

Tracer::Tracer(size_t memory_bytes) : mailbox_(std::make_shared<Mailbox>()) {
  const auto run = std::make_shared<Run>(mailbox_, memory_bytes);
  const absl::StatusOr<BackgroundThread> thread =
      StartBackgroundThread("profctl-gpu", [run] { run->Do(); }, ThreadKind::kJobsDescriptors);
  if (!thread.ok()) mailbox_->update = {.started = thread.status(), .done = true};
}

Tracer::~Tracer() {
  const MutexLock lock(Ownership().mutex);
  mailbox_->abandoned = true;
  Ownership().changed.SignalAll();
}

void Tracer::Finish() {
  const MutexLock lock(Ownership().mutex);
  if (!mailbox_->end_ns) mailbox_->end_ns = MonotonicNs();
  Ownership().changed.SignalAll();
}

Tracer::Update Tracer::TakeUpdate() {
  const MutexLock lock(Ownership().mutex);
  Update& update = mailbox_->update;
  if (std::exchange(mailbox_->record_bytes, 0) > 0) Ownership().changed.SignalAll();
  return {update.started, std::exchange(update.records, {}), std::exchange(update.losses, {}),
          update.done};
}

void profctl_internal_report_torch_profiler(bool running) noexcept {
  if (InForkedChild()) return;
  CuptiOwnership& ownership = Ownership();
  const MutexLock lock(ownership.mutex);
  ownership.torch = running ? CuptiOwnership::Torch::kRunning : CuptiOwnership::Torch::kIdle;
  if (running) ownership.AwaitRelease(kYieldTimeoutNs);
}

}  // namespace profctl::agent::cupti

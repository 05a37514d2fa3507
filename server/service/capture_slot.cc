#include "server/service/capture_slot.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "base/text.h"

namespace profctl::server {
namespace {

// A dead client is noticed at the next chunk. A capture that comes right after it waits for that.
constexpr int64_t kHandoverNs = 250'000'000;
constexpr int64_t kSlotPollNs = 10'000'000;
constexpr int64_t kStalledNs = 2'000'000'000;

}  // namespace

CaptureSlot::Lease::Lease(CaptureSlot& slot, uint64_t id, std::shared_ptr<agent::Consumer> consumer,
                          std::function<void()> cancel)
    : slot_(slot), id_(id), consumer_(std::move(consumer)), cancel_(std::move(cancel)) {}

CaptureSlot::Lease::~Lease() {
  consumer_->Abandon();
  const MutexLock lock(slot_.mutex_);
  if (slot_.holder_ == this) slot_.holder_ = nullptr;
  slot_.freed_.SignalAll();
}

void CaptureSlot::Lease::NoteProgress() const {
  const MutexLock lock(slot_.mutex_);
  if (slot_.holder_ == this) slot_.progress_ns_ = MonotonicNs();
}

CaptureSlot& CaptureSlot::Get() {
  static absl::NoDestructor<CaptureSlot> slot;
  return *slot;
}

bool CaptureSlot::WaitLocked(int64_t timeout_ns) {
  const int64_t until_ns = MonotonicNs() + timeout_ns;
  for (;; timeout_ns = until_ns - MonotonicNs()) {
    // A held capture needs the slot only while it records. Nothing signals when that ends.
    if (holder_ != nullptr && holder_->consumer_->options().held && holder_->consumer_->end())
      holder_ = nullptr;
    if (holder_ == nullptr || timeout_ns <= 0) return holder_ == nullptr;
    freed_.WaitFor(mutex_, std::min(timeout_ns, kSlotPollNs));
  }
}

bool CaptureSlot::WaitUntilFree(int64_t timeout_ns) {
  const MutexLock lock(mutex_);
  return WaitLocked(timeout_ns);
}

absl::StatusOr<std::unique_ptr<CaptureSlot::Lease>> CaptureSlot::Claim(
    agent::Recorder& recorder, const agent::ConsumerOptions& options,
    std::function<void()> cancel) {
  const MutexLock lock(mutex_);
  if (!WaitLocked(0) && holder_->cancel_ && holder_->consumer_->end() &&
      MonotonicNs() - progress_ns_ > kStalledNs) {
    // The holder's thread may be stuck in a write until the connection fails, so do not wait for
    // it.
    holder_->cancel_();
    holder_->consumer_->Abandon();
    holder_ = nullptr;
  }
  if (!WaitLocked(kHandoverNs)) {
    const int64_t left_ns = std::max<int64_t>(deadline_ns_ - recorder.clock().NowNs(), 0);
    return absl::AlreadyExistsError(absl::StrCat(
        "busy with another capture, which records for at most ", FormatDuration(left_ns), " more"));
  }
  ASSIGN_OR_RETURN(std::shared_ptr<agent::Consumer> consumer, recorder.Subscribe(options));
  std::unique_ptr<Lease> lease(
      new Lease(*this, ++last_id_, std::move(consumer), std::move(cancel)));
  holder_ = lease.get();
  progress_ns_ = MonotonicNs();
  deadline_ns_ = options.start_ns.value_or(recorder.clock().NowNs()) + options.duration_ns;
  return lease;
}

bool CaptureSlot::Stop(uint64_t id, agent::Consumer::Ending ending) {
  const MutexLock lock(mutex_);
  if (holder_ == nullptr || (id != 0 && id != holder_->id_)) return false;
  holder_->consumer_->Stop(ending);
  return true;
}

void CaptureSlot::Shorten(uint64_t id, int64_t end_ns) {
  const MutexLock lock(mutex_);
  if (holder_ == nullptr || id != holder_->id_) return;
  end_ns = std::max<int64_t>(end_ns, 0);
  deadline_ns_ = std::min(deadline_ns_, end_ns);
  holder_->consumer_->Shorten(end_ns);
}

}  // namespace profctl::server

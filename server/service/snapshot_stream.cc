#include "server/service/snapshot_stream.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "agent/worker/description.h"
#include "agent/worker/snapshot.h"
#include "base/mutex.h"
#include "base/system_clock.h"
#include "profctl/v1/profiler.pb.h"
#include "trace/file/messages.h"

namespace profctl::server {
namespace {

class SnapshotSlot {
 public:
  // Waits for the current holder's call, and cancels it if its client has stopped reading.
  bool Take(const ProfileCall& call) ABSL_LOCKS_EXCLUDED(mutex_) {
    constexpr int64_t kWaitNs = 2'000'000'000;
    constexpr int64_t kStalledNs = 1'500'000'000;
    constexpr int64_t kPollNs = 50'000'000;
    const MutexLock lock(mutex_);
    for (const int64_t until_ns = MonotonicNs() + kWaitNs; holder_ != nullptr;) {
      const int64_t now_ns = MonotonicNs();
      if (now_ns >= until_ns) return false;
      if (now_ns - progress_ns_ > kStalledNs) holder_->cancel();
      freed_.WaitFor(mutex_, kPollNs);
    }
    holder_ = &call;
    progress_ns_ = trace::kMaxTimeNs;
    return true;
  }

  void NoteProgress() ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    progress_ns_ = MonotonicNs();
  }

  void Leave() ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    holder_ = nullptr;
    freed_.SignalAll();
  }

 private:
  Mutex mutex_;
  CondVar freed_;
  const ProfileCall* holder_ ABSL_GUARDED_BY(mutex_) = nullptr;
  int64_t progress_ns_ ABSL_GUARDED_BY(mutex_) = 0;
};

bool Send(agent::Snapshot snapshot, absl::FunctionRef<bool(const v1::ProfileResponse&)> write) {
  v1::ProfileResponse response;
  *response.mutable_started() = std::move(snapshot.started);
  agent::DescribeDrops(snapshot.history.dropped, *response.mutable_dropped());
  if (!write(response)) return false;
  response.clear_dropped();
  for (v1::Threads& threads : snapshot.threads) {
    *response.mutable_threads() = std::move(threads);
    if (!write(response)) return false;
  }
  while (snapshot.history.Next(*response.mutable_chunk())) {
    if (!write(response)) return false;
  }
  *response.mutable_ended() = std::move(snapshot.ended);
  return write(response);
}

}  // namespace

absl::Status StreamSnapshot(const agent::Clock& clock, const agent::FlightRecorder* flight,
                            const v1::SnapshotRequest& request, const ProfileCall& call) {
  const double seconds = request.last();
  if (const bool valid = seconds >= 0 && seconds <= trace::kMaxDurationSeconds; !valid) {
    return absl::InvalidArgumentError(absl::StrCat("last is ", seconds, ", and must be from 0 to ",
                                                   trace::kMaxDurationSeconds, " seconds"));
  }
  static absl::NoDestructor<SnapshotSlot> slot;
  if (!slot->Take(call)) return absl::AlreadyExistsError("another snapshot is being fetched");
  const absl::Cleanup leave = [] { slot->Leave(); };
  const int64_t last_ns = seconds > 0 ? static_cast<int64_t>(seconds * 1e9) : trace::kMaxTimeNs;
  const bool sent =
      Send(agent::TakeSnapshot(clock, flight, last_ns), [&](const v1::ProfileResponse& response) {
        slot->NoteProgress();
        return call.write(response);
      });
  return sent ? absl::OkStatus() : absl::CancelledError("the stream has closed");
}

}  // namespace profctl::server

#include "agent/sources/sampler/python_follower.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <functional>
#include <limits>
#include <string>
#include <utility>

#include "agent/os/background_thread.h"
#include "base/system_clock.h"

namespace profctl::agent {
namespace {

// A reading this soon after its sample counts as of the same moment. Waking a thread on a free core
// takes less.
constexpr int64_t kPromptNs = 300'000;
// A later one counts too if the frames have repeated this often. Once is common by chance.
constexpr int64_t kSteadyRepeats = 3;
constexpr uint32_t kStopEvent = 0;  // No thread has this id.

}  // namespace

PythonFollower::PythonFollower(size_t bytes)
    : max_bytes_(bytes), epoll_(epoll_create1(EPOLL_CLOEXEC)), stop_(eventfd(0, EFD_CLOEXEC)) {
  epoll_event stop{.events = EPOLLIN, .data = {.u32 = kStopEvent}};
  if (epoll_ctl(epoll_, EPOLL_CTL_ADD, stop_, &stop) != 0) return;
  auto started = StartBackgroundThread("profctl-python", [this] { Follow(); });
  if (started.ok()) follower_ = *std::move(started);
}

PythonFollower::~PythonFollower() {
  eventfd_write(stop_, 1);
  follower_.Join();
  for (const int descriptor : {epoll_, stop_}) {
    if (descriptor >= 0) close(descriptor);
  }
}

absl::StatusOr<PerfRing> PythonFollower::OpenRing(perf_event_attr event, uint32_t tid,
                                                  size_t bytes) {
  event.watermark = 0;
  event.wakeup_events = 1;
  absl::StatusOr<PerfRing> ring = PerfRing::Open(event, tid, bytes, epoll_);
  const MutexLock lock(mutex_);
  if (ring.ok()) threads_.try_emplace(tid);
  return ring;
}

void PythonFollower::Forget(uint32_t tid) {
  const MutexLock lock(mutex_);
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return;
  DropBefore(std::numeric_limits<int64_t>::max(), found->second);
  threads_.erase(found);
}

PythonFollower::Match PythonFollower::Find(uint32_t tid, int64_t sample_ns) {
  const MutexLock lock(mutex_);
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return {};
  Thread& thread = found->second;
  DropBefore(sample_ns, thread);
  if (thread.readings.empty()) Read(tid, thread);
  const Reading& reading = thread.readings.front();
  if (reading.python.text.empty() || !reading.computing) return {};
  return {reading.python, reading.unchanged || reading.time_ns - sample_ns <= kPromptNs};
}

bool PythonFollower::can_read() const {
  const MutexLock lock(mutex_);
  return stacks_.can_read();
}

void PythonFollower::Follow() {
  for (;;) {
    epoll_event event{};
    if (epoll_wait(epoll_, &event, 1, -1) != 1) {
      if (errno == EINTR) continue;
      return;
    }
    const uint32_t tid = event.data.u32;
    if (tid == kStopEvent) return;
    const MutexLock lock(mutex_);
    const auto found = threads_.find(tid);
    if (found != threads_.end() && bytes_ < max_bytes_) Read(tid, found->second);
  }
}

void PythonFollower::Read(uint32_t tid, Thread& thread) {
  Reading reading{.time_ns = MonotonicNs(), .computing = thread.run_check.IsComputing(tid)};
  if (reading.computing) reading.python = stacks_.Read(tid, threads_.size());
  const size_t hash = std::hash<std::string>()(reading.python.text);
  thread.repeats = std::exchange(thread.last_hash, hash) == hash ? thread.repeats + 1 : 0;
  reading.unchanged = thread.repeats >= kSteadyRepeats;
  bytes_ += reading.bytes();
  thread.readings.push_back(std::move(reading));
}

void PythonFollower::DropBefore(int64_t time_ns, Thread& thread) {
  for (; !thread.readings.empty() && thread.readings.front().time_ns < time_ns;
       thread.readings.pop_front()) {
    bytes_ -= thread.readings.front().bytes();
  }
}

}  // namespace profctl::agent

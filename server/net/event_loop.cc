#include "server/net/event_loop.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <new>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/status_macros.h"
#include "base/system_clock.h"

namespace profctl::server {
namespace {

constexpr int64_t kNsPerMs = 1'000'000;
// The thread that closes the server cannot reach the loop's descriptors to wake it, and may have a
// seccomp filter by then that kills for a socket or a thread of its own. So the loop looks up, at
// intervals that delay a program's end by little beside the time that it has run.
constexpr int64_t kAgePerWait = 32;
constexpr int64_t kShortestWaitMs = 2;
constexpr int64_t kLongestWaitMs = 100;
constexpr int kPauseMs = 10;
constexpr int kOutOfResourcesMs = 50;
constexpr int kShutdownMs = 250;
constexpr int kAcceptsPerTurn = 16;

void WaitForResources() {
  std::this_thread::sleep_for(std::chrono::milliseconds(kOutOfResourcesMs));
}

}  // namespace

EventLoop::EventLoop(Listener listener, Siblings& siblings, Secrets& secrets,
                     std::vector<Method> methods, bool own_user_only)
    : listener_(std::move(listener)),
      siblings_(siblings),
      secrets_(secrets),
      dispatcher_(std::move(methods), [this] { eventfd_write(wakeup_.fd(), 1); }),
      clients_(dispatcher_, secrets, own_user_only) {
  polled_.reserve(2);
}

EventLoop::~EventLoop() {
  if (!listening_) return;
  end_ns_ = MonotonicNs() + (kShutdownMs * kNsPerMs);
  thread_.Join();
}

absl::Status EventLoop::Start() {
  const auto serve = [this] {
    const int error = Open();
    {
      const MutexLock lock(mutex_);
      open_error_ = error;
      opened_.SignalAll();
    }
    if (error == 0) Run();
    siblings_.Withdraw();
    listener_.Close();
    clients_.DropAll();
    dispatcher_.JoinAll();
    wakeup_ = Descriptor();
  };
  ASSIGN_OR_RETURN(
      thread_, agent::StartBackgroundThread("profctl-serve", serve, agent::ThreadKind::kDormant));
  int error = 0;
  {
    const MutexLock lock(mutex_);
    while (!open_error_) opened_.Wait(mutex_);
    error = *open_error_;
  }
  listening_ = error == 0;
  if (listening_) return absl::OkStatus();
  thread_.Join();
  return listener_.Explain(error);
}

int EventLoop::Open() {
  wakeup_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  const int error = wakeup_.ok() ? listener_.Open() : errno;
  if (error == 0) siblings_.Announce(port());
  return error;
}

void EventLoop::Run() {
  started_ns_ = MonotonicNs();
  for (bool running = true; running;) {
    try {
      running = RunOnce();
    } catch (const std::bad_alloc&) {
      clients_.DropOne();
      WaitForResources();
    }
  }
}

bool EventLoop::RunOnce() {
  int64_t now_ns = MonotonicNs();
  const bool ending = end_ns_ != kNever;
  if (ending && (now_ns >= end_ns_ || !clients_.has_calls())) return false;
  const bool accepts = !ending && now_ns >= accept_again_ns_;
  polled_.clear();
  const auto idle_ms = static_cast<int>(
      std::clamp((now_ns - started_ns_) / kNsPerMs / kAgePerWait, kShortestWaitMs, kLongestWaitMs));
  const int wait_ms = clients_.AddPolled(polled_, accepts ? idle_ms : kPauseMs, now_ns);
  polled_.emplace_back(wakeup_.fd(), POLLIN);
  polled_.emplace_back(accepts ? listener_.fd() : -1, POLLIN);
  // poll fails for lack of memory, or if the job has lowered its descriptor limit below this many.
  if (poll(polled_.data(), polled_.size(), wait_ms) < 0 && errno != EINTR) {
    clients_.DropOne();
    WaitForResources();
    return true;
  }
  if (eventfd_t count = 0; polled_.end()[-2].revents != 0) eventfd_read(wakeup_.fd(), &count);
  now_ns = MonotonicNs();
  if (!clients_.empty()) secrets_.Refresh();
  clients_.Serve(polled_, now_ns);
  dispatcher_.JoinFinished();
  if (polled_.back().revents != 0 && end_ns_ == kNever) Accept(now_ns);
  return true;
}

void EventLoop::Accept(int64_t now_ns) {
  can_allocate_ = can_allocate_ || agent::PrepareToAllocate();
  if (can_allocate_) secrets_.Refresh();
  for (int i = 0; i < kAcceptsPerTurn; ++i) {
    if (accepts_.IsEmpty(now_ns)) {
      accept_again_ns_ = now_ns + (kPauseMs * kNsPerMs);
      return;
    }
    SocketAddress peer;
    Descriptor socket = listener_.Accept(peer);
    if (!socket.ok()) {
      // Out of descriptors or memory: the connection stays pending, and polling would spin.
      if (errno != EAGAIN) accept_again_ns_ = now_ns + (kOutOfResourcesMs * kNsPerMs);
      return;
    }
    accepts_.Spend(1, now_ns);
    if (can_allocate_) clients_.Add(std::move(socket), peer.Ip(), now_ns);
  }
}

}  // namespace profctl::server

#include "client/transport/event_loop.h"

#include <algorithm>

#include "base/system_clock.h"
#include "client/transport/calls.h"
#include "client/transport/descriptors.h"

namespace profctl::client {
namespace {

// How long other callbacks wait for a ping's answer.
constexpr int64_t kHoldNs = 2'000'000;
// A ping that has taken this long holds up nothing any more.
constexpr int64_t kStalePingNs = 100'000'000;

void RunOldestHeld(EventLoop::State& loop) {
  const EventLoop::State::Completion oldest = loop.held.front();
  loop.held.pop_front();
  oldest.call->Complete(oldest.ok);
}

}  // namespace

EventLoop::EventLoop() {
  RaiseDescriptorLimit();
  state_ = std::make_unique<State>();
}

EventLoop::~EventLoop() {
  while (!state_->held.empty()) RunOldestHeld(*state_);
  state_->queue.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; state_->queue.Next(&tag, &ok);) static_cast<Call*>(tag)->Complete(ok);
}

void EventLoop::Wake() { state_->woken = true; }

void EventLoop::RunUntil(int64_t time_ns) {
  State& loop = *state_;
  loop.woken = false;
  int64_t now_ns = MonotonicNs();
  do {
    const bool pinging = loop.pings > 0 && now_ns - loop.last_ping_ns < kStalePingNs;
    const int64_t until_ns =
        loop.held.empty() ? time_ns : std::min(time_ns, loop.held.front().due_ns);
    void* tag = nullptr;
    bool ok = false;
    if ((pinging || loop.held.empty()) &&
        loop.queue.AsyncNext(&tag, &ok, DeadlineAfter(until_ns - now_ns)) ==
            grpc::CompletionQueue::GOT_EVENT) {
      Call* const call = static_cast<Call*>(tag);
      if (pinging && !call->IsPing()) {
        loop.held.push_back({call, ok, MonotonicNs() + kHoldNs});
      } else {
        call->Complete(ok);
      }
    } else if (!loop.held.empty()) {
      RunOldestHeld(loop);
    }
    now_ns = MonotonicNs();
  } while (now_ns < time_ns && !(loop.woken && loop.held.empty()));
}

}  // namespace profctl::client

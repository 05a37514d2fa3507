// Runs the callbacks of all connections on one thread. Not thread-safe.

#ifndef PROFCTL_CLIENT_TRANSPORT_EVENT_LOOP_H_
#define PROFCTL_CLIENT_TRANSPORT_EVENT_LOOP_H_

#include <cstdint>
#include <memory>

namespace profctl::client {

class EventLoop {
 public:
  // Raises the process's limit on descriptors.
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  // Every connection on the loop must have been destroyed first.
  ~EventLoop();

  // Runs callbacks until this time on MonotonicNs. Those of pings go first, and the others
  // are held back for a moment while a ping is under way.
  void RunUntil(int64_t time_ns);

  // Call this from a callback. RunUntil then returns as soon as it has run those held back.
  void Wake();

  struct State;

 private:
  friend class Connection;

  std::unique_ptr<State> state_;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_EVENT_LOOP_H_

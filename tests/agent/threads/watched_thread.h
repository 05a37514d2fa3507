// A thread of the job, and what ReadThreadStates says of it.

#ifndef PROFCTL_TESTS_AGENT_THREADS_WATCHED_THREAD_H_
#define PROFCTL_TESTS_AGENT_THREADS_WATCHED_THREAD_H_

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/threads/thread_states.h"
#include "gtest/gtest.h"

namespace profctl::testing {

inline uint32_t OwnTid() { return syscall(SYS_gettid); }

class Pipe {
 public:
  Pipe() { EXPECT_EQ(pipe(ends_), 0); }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() { close(ends_[0]); }

  int in() const { return ends_[0]; }
  void Close() const { close(ends_[1]); }

 private:
  int ends_[2] = {};
};

// Returns an empty state if the thread is not there.
inline trace::ThreadState Find(const agent::ThreadStates& states, uint32_t tid) {
  const auto found = std::ranges::find(states.threads, tid, &trace::ThreadState::tid);
  return found != states.threads.end() ? *found : trace::ThreadState();
}

inline bool IsWhole(const trace::ThreadState& thread) {
  return !thread.native_stack.empty() && !thread.native_stack.ends_with(trace::kIncompleteFrame);
}

// The frames that are free functions of the tests' own, without their parameters.
inline std::vector<std::string> OwnFrames(const trace::ThreadState& thread) {
  std::vector<std::string> own;
  for (std::string_view frame : absl::StrSplit(thread.native_stack, trace::kFrameSeparator)) {
    if (absl::ConsumePrefix(&frame, "profctl::testing::(anonymous namespace)::") &&
        frame.find(')') == frame.size() - 1 && frame.find('(') < frame.find("::")) {
      own.emplace_back(frame.substr(0, frame.find('(')));
    }
  }
  return own;
}

class WatchedThread {
 public:
  // `release` makes `work` return.
  WatchedThread(std::function<void()> work, std::function<void()> release)
      : release_(std::move(release)), thread_([this, work = std::move(work)] {
          tid_ = OwnTid();
          work();
        }) {
    while (tid_ == 0) std::this_thread::yield();
  }
  WatchedThread(const WatchedThread&) = delete;
  WatchedThread& operator=(const WatchedThread&) = delete;
  ~WatchedThread() {
    release_();
    thread_.join();
  }

  uint32_t tid() const { return tid_; }

  // Reads until `wanted` holds, and fails the test if that takes absurdly long.
  trace::ThreadState Until(const std::function<bool(const trace::ThreadState&)>& wanted) const {
    const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    for (;; std::this_thread::yield()) {
      const agent::ThreadStates states = agent::ReadThreadStates();
      trace::ThreadState thread = Find(states, tid_);
      if (wanted(thread)) return thread;
      if (std::chrono::steady_clock::now() < limit) continue;
      ADD_FAILURE() << thread.system_call << "\n"
                    << thread.native_stack << "\n"
                    << states.source.note;
      return thread;
    }
  }

  trace::ThreadState BlockedIn(std::string_view call) const {
    return Until([&](const trace::ThreadState& thread) {
      return thread.state == trace::RunState::kBlocked && thread.system_call.ends_with(call);
    });
  }

 private:
  std::atomic<uint32_t> tid_ = 0;
  const std::function<void()> release_;
  std::thread thread_;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_AGENT_THREADS_WATCHED_THREAD_H_

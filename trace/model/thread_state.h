// What one of a worker's threads was doing when a snapshot was taken. Text here came from the
// worker: escape it for wherever it is shown.

#ifndef PROFCTL_TRACE_MODEL_THREAD_STATE_H_
#define PROFCTL_TRACE_MODEL_THREAD_STATE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/event.h"

namespace profctl::trace {

// The values are those of v1::Thread::State.
enum class RunState : uint8_t { kUnknown, kRunning, kBlocked, kUninterruptible, kStopped };
inline constexpr std::string_view kRunStateNames[] = {"unknown", "running", "blocked",
                                                      "uninterruptible", "stopped"};

// What PyTorch calls a DataLoader's worker process.
inline constexpr std::string_view kLoaderWorkerName = "pt_data_worker";

struct OpenSpan {
  std::string name;
  Kind kind = Kind::kSpan;
  int64_t age_ns = 0;
  // A step's number, or a collective's with its group and peer. A wait has those of the first
  // collective that it awaits, or else the number -1.
  int64_t number = 0;
  std::string group;
  int32_t peer = -1;
};

struct ThreadState {
  uint32_t tid = 0;  // 0 for a lane, which has only a name and open spans.
  std::string name;
  RunState state = RunState::kUnknown;
  std::string system_call;  // The call that it is blocked in, such as "read".
  // Innermost first, with kFrameSeparator between. The last is kIncompleteFrame if any are missing.
  std::string native_stack;
  std::string python_stack;
  bool holds_gil = false;
  bool leads = false;  // It entered the latest step or, in a job without steps, collective.
  std::vector<OpenSpan> open_spans;  // Outermost first. Only the flight recorder knows them.
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_THREAD_STATE_H_

// The arguments and frames of Kind::kWallSample.
//
// A Python frame reads `Class.function (FILE:LINE)`, with the line that is executing. FILE is a
// base name for the user's own code. For a library's it has a folder, as in `torch/nn/init.py`,
// or is in angle brackets.

#ifndef PROFCTL_TRACE_MODEL_WALL_SAMPLE_H_
#define PROFCTL_TRACE_MODEL_WALL_SAMPLE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace profctl::trace {

inline constexpr std::string_view kStateArg = "state";             // text: a WallStateName
inline constexpr std::string_view kSystemCallArg = "system_call";  // text, where it is in one

enum class WallState : uint8_t {
  // These three are of the thread that takes the steps.
  kRunning,  // Or it waits for a CPU.
  kBlocked,
  kWantsGil,
  // These two are of what that thread waits for at the same moment.
  kHoldsGil,
  kLoading,  // A DataLoader's worker. Its track has the process's id for a tid.
};
inline constexpr std::string_view kWallStateNames[] = {"running", "blocked", "wants_gil",
                                                       "holds_gil", "loading"};

constexpr std::string_view WallStateName(WallState state) {
  return kWallStateNames[static_cast<size_t>(state)];
}

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_WALL_SAMPLE_H_

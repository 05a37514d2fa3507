// Whether a worker that has stopped marking steps may only be pausing, by what its thread does.

#ifndef PROFCTL_ANALYSIS_HANG_PAUSES_H_
#define PROFCTL_ANALYSIS_HANG_PAUSES_H_

#include <cstdint>

#include "analysis/hang/location.h"

namespace profctl::analysis {

// The longer a pause may last, the later it comes here.
enum class Pause : uint8_t {
  kNone,       // It is blocked until something else happens.
  kMayReturn,  // It computes or sleeps, or nothing is known of its threads.
  kLongTask,   // It writes a file, or is in code that saves or evaluates.
};

Pause PauseAt(const Location& place);

// How long such a pause is no hang, whatever the job's steps were.
int64_t LongestPauseNs(Pause pause);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_PAUSES_H_

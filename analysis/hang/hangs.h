// Finds which ranks a stalled job is waiting for, from its workers' progress and threads.
// docs/guides/hang.md gives the rules.
//
//   AddHangs(info, activity, verdict);

#ifndef PROFCTL_ANALYSIS_HANG_HANGS_H_
#define PROFCTL_ANALYSIS_HANG_HANGS_H_

#include <cstdint>
#include <span>

#include "analysis/verdict.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

// The most significant kind of event that began or ended on a worker within its window.
enum class Activity : uint8_t { kNothing, kSpans, kStepsOrCollectives };

// Puts hangs before the verdict's other findings, and adds a caveat for what may become one.
// `activity` has an entry for each worker. What looks back needs none.
void AddHangs(const trace::CaptureInfo& info, std::span<const Activity> activity, Verdict& verdict);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_HANGS_H_

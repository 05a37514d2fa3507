// A snapshot's stacks for a terminal, in about 30 lines.

#ifndef PROFCTL_ANALYSIS_HANG_STACKS_TEXT_H_
#define PROFCTL_ANALYSIS_HANG_STACKS_TEXT_H_

#include <span>
#include <string>

#include "analysis/hang/stack_groups.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

std::string StacksText(const trace::CaptureInfo& info, std::span<const StackGroup> groups);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_STACKS_TEXT_H_

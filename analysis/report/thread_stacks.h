// A snapshot's stacks, for the page.

#ifndef PROFCTL_ANALYSIS_REPORT_THREAD_STACKS_H_
#define PROFCTL_ANALYSIS_REPORT_THREAD_STACKS_H_

#include "analysis/summary/summary.h"
#include "base/json_writer.h"

namespace profctl::analysis::report {

void WriteThreadStacks(const Summary& summary, JsonWriter& json);

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_THREAD_STACKS_H_

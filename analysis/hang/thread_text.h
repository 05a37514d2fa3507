// Describes a thread's state or a signal for the user.

#ifndef PROFCTL_ANALYSIS_HANG_THREAD_WORDS_H_
#define PROFCTL_ANALYSIS_HANG_THREAD_WORDS_H_

#include <cstdint>
#include <string>

#include "trace/model/thread_state.h"

namespace profctl::analysis {

// "blocked in `read`", "running with the GIL", or nothing.
std::string DescribeState(const trace::ThreadState& thread);

// "SIGSEGV", or "signal 40".
std::string NameSignal(int32_t signal);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_THREAD_WORDS_H_

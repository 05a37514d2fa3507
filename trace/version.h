// The version of profctl, as the agent, the command and capture files report it.

#ifndef PROFCTL_TRACE_VERSION_H_
#define PROFCTL_TRACE_VERSION_H_

namespace profctl::trace {

inline constexpr char kVersion[] = "0.1.0";

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_VERSION_H_

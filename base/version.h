// The version of profctl, as the agent, the command and capture files report it.

#ifndef PROFCTL_BASE_VERSION_H_
#define PROFCTL_BASE_VERSION_H_

namespace profctl {

inline constexpr char kVersion[] = "0.1.0";

}  // namespace profctl

#endif  // PROFCTL_BASE_VERSION_H_

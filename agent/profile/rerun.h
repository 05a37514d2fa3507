// Tells a second run of a program from another program, and from another process of the same job.
// Thread-safe.

#ifndef PROFCTL_AGENT_PROFILE_RERUN_H_
#define PROFCTL_AGENT_PROFILE_RERUN_H_

#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace profctl::profile {

// Two checksums in hexadecimal: of this process's program and rank, and of its command line.
std::string RunSignature();

// Whether this process is a later run of the one that had `signature`, and was last seen at `seen`.
bool IsRerunOf(std::string_view signature, absl::Time seen);

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_RERUN_H_

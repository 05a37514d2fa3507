// Tells a second run of a program from another program, and from another process of the same job.
// Thread-safe.

#ifndef PROFCTL_AGENT_PROFILE_RERUN_H_
#define PROFCTL_AGENT_PROFILE_RERUN_H_

#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace profctl::profile {

// A checksum of this process's executable, command line, starting folder and rank. Any argument may
// be the one that names the program, so all of them count. It is empty if these do not say what the
// program is.
std::string RunSignature();

// Whether this process is a later run of the one that had `signature`, and was last seen at `seen`.
bool IsRerunOf(std::string_view signature, absl::Time seen);

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_RERUN_H_

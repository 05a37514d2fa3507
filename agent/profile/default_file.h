// Chooses the file of a profile that has the default filename, which every process in a folder
// shares. It opens files, so it is for the agent's threads. Two calls in one process may choose the
// same file.

#ifndef PROFCTL_AGENT_PROFILE_DEFAULT_FILE_H_
#define PROFCTL_AGENT_PROFILE_DEFAULT_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace profctl::profile {

inline constexpr std::string_view kDefaultFilename = "profile.json";

// Returns `path` with this process's id before the extension, and after it any number above 1.
std::string PathWithPid(const std::string& path, int number = 1);

// Takes `path` if it is free, or holds the profile of an earlier run of this program (see rerun.h).
// Otherwise it takes a new PathWithPid. Returns the path, where it leaves an empty file that no
// other process will take.
absl::StatusOr<std::string> ClaimDefaultFile(const std::string& path);

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_DEFAULT_FILE_H_

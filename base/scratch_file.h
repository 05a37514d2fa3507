// A file with no name, for what does not fit in memory. It vanishes even if the process is killed.

#ifndef PROFCTL_BASE_SCRATCH_FILE_H_
#define PROFCTL_BASE_SCRATCH_FILE_H_

#include <cstdio>
#include <memory>
#include <string>

namespace profctl {

using ScratchFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// Opens one for reading and writing. Returns null if it cannot be made, and errno then says why.
ScratchFile MakeScratchFile(const std::string& folder);

}  // namespace profctl

#endif  // PROFCTL_BASE_SCRATCH_FILE_H_

// Merges files, and folders of files, into one capture.
//
// Each file's importer feeds a scratch capture. Then the workers to keep are chosen, their clocks
// are aligned, and their records are copied to the output. Memory does not grow with the number of
// events.

#ifndef PROFCTL_CONVERT_IMPORT_IMPORT_H_
#define PROFCTL_CONVERT_IMPORT_IMPORT_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace profctl::trace {

// Losses and notes go into the output. Fails, and writes nothing, if a file that is named cannot be
// used, if those named are of several jobs, or if no file can be used.
absl::Status Import(const std::vector<std::string>& paths, const std::string& output);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_IMPORT_H_

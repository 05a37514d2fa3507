// Merges files, and folders of files, into one capture.
//
// Each file's importer feeds a scratch capture. Then the workers to keep are chosen, their steps
// are matched, their clocks are aligned, and their records are copied to the output. Memory grows
// only with the number of steps, and of collectives that are matched by their order.

#ifndef PROFCTL_CONVERT_IMPORT_IMPORT_H_
#define PROFCTL_CONVERT_IMPORT_IMPORT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace profctl::trace {

// Losses and notes go into the output. Fails, and writes nothing, if a file that is named cannot be
// used, if those named are of several jobs, or if no file can be used. `step_span` names the
// spans that are the steps, as trace/steps/step_span.h describes.
absl::Status Import(const std::vector<std::string>& paths, const std::string& output,
                    const std::optional<std::string>& step_span = std::nullopt);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_IMPORT_H_

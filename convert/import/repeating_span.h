// Guesses which span is the step of a trace that marks none.

#ifndef PROFCTL_CONVERT_IMPORT_REPEATING_SPAN_H_
#define PROFCTL_CONVERT_IMPORT_REPEATING_SPAN_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "trace/file/capture_reader.h"

namespace profctl::trace {

// Returns a name for StepSpan::Find: of the spans that repeat, hold other spans and fill most of a
// thread's time on most workers, the one that takes the longest. Names that differ only in their
// numbers are one name. Returns nothing if there is no such span, or if a step is marked.
absl::StatusOr<std::optional<std::string>> FindRepeatingSpan(const Selection& selection,
                                                             CaptureReader& reader);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_REPEATING_SPAN_H_

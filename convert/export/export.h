// Converts a capture into the formats that other tools read. docs/reference/formats.md describes
// them.
//
//   absl::StatusOr<CaptureReader> reader = CaptureReader::Open("job.pctl");
//   absl::Status exported = Export(*reader, {}, "chrome", "job.json.gz");
//
// Every format is streamed: memory does not grow with the number of spans.

#ifndef PROFCTL_CONVERT_EXPORT_EXPORT_H_
#define PROFCTL_CONVERT_EXPORT_EXPORT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "trace/file/capture_reader.h"

namespace profctl::trace {

// The names that Export takes.
std::vector<std::string> ExportFormats();

// Writes `selection` to `path`, gzipped if that ends in ".gz". "-" is standard output. A path that
// cannot be written fails before any event is read, and a failure leaves an existing file alone.
//
// Reading finds malformed chunks, so call ListLosses(reader.info()) afterwards to tell the user
// what the output lacks.
absl::Status Export(CaptureReader& reader, const Selection& selection, std::string_view format,
                    const std::string& path);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_EXPORT_H_

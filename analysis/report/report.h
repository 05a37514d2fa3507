// A capture as one HTML page that needs nothing else. docs/guides/slow-job.md says what it shows.
// Every part of its data has a limit, and together they keep it under 10 MB.

#ifndef PROFCTL_ANALYSIS_REPORT_REPORT_H_
#define PROFCTL_ANALYSIS_REPORT_REPORT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "analysis/summary/summary.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis::report {

// `summary` is that of `reader`, with the default options. Reads the capture twice more.
absl::StatusOr<std::string> MakeReport(trace::CaptureReader& reader, const Summary& summary,
                                       std::string_view title);

// Whether MakeReport made `page` with this title.
bool HasTitle(std::string_view page, std::string_view title);

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_REPORT_H_

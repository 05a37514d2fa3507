// Summaries and workers' states as the JSON documents that scripts read. docs/reference/json.md
// lists the fields. They are a public interface: add to them, and never change one.

#ifndef PROFCTL_ANALYSIS_SUMMARY_SUMMARY_JSON_H_
#define PROFCTL_ANALYSIS_SUMMARY_SUMMARY_JSON_H_

#include <span>
#include <string>
#include <vector>

#include "analysis/summary/summary.h"
#include "base/json_writer.h"

namespace profctl::analysis {

// `path` is the capture file's, or empty if there is none.
std::string SummaryJson(const Summary& summary, const std::string& path);

// Adds the summary's field "findings" to the object that `json` has open.
void WriteFindings(const Summary& summary, JsonWriter& json);
// Adds the fields of one finding.
void WriteFinding(const Summary& summary, const Finding& finding, JsonWriter& json);

std::string StatusJson(std::span<const trace::WorkerInfo> workers,
                       const std::vector<std::string>& losses);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_SUMMARY_JSON_H_

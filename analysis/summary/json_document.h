// The style of the JSON that the command prints for scripts.

#ifndef PROFCTL_ANALYSIS_SUMMARY_JSON_DOCUMENT_H_
#define PROFCTL_ANALYSIS_SUMMARY_JSON_DOCUMENT_H_

#include <cstddef>

#include "base/json_writer.h"

namespace profctl::analysis {

// Returns a writer whose outermost object is open and has the field "schema". With an `indent` of
// 0, the document is one line.
JsonWriter BeginDocument(size_t indent = 2);

// Ends the outermost object, and returns the text with a newline after it.
inline std::string EndDocument(JsonWriter& json) { return json.End().text() + "\n"; }

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_JSON_DOCUMENT_H_

// Chrome's trace event format, as Kineto and many other tools write it. docs/reference/formats.md
// says what becomes of each event.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_FORMATS_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_FORMATS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "convert/import/common/sink.h"

namespace profctl::trace {

bool IsChromeJson(std::string_view leading);
absl::Status ImportChromeJson(const std::string& path, ImportSink& sink);

// Finds the rank in a name such as "logs/trace_rank3.json". Other formats' files are named alike.
std::optional<int32_t> RankInFileName(const std::string& path);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_FORMATS_H_

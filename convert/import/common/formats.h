// The formats that can be imported. Each is one file, and one line in the table in inputs.cc.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_FORMATS_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_FORMATS_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "convert/import/common/sink.h"

namespace profctl::trace {

inline constexpr size_t kLeadingBytes = 4096;

struct ImportFormat {
  // Recognises the format from a file's first kLeadingBytes, or all of a shorter file.
  bool (*recognises)(std::string_view leading);
  // Fails only before it has added a worker. Damage after that is one of the file's losses.
  absl::Status (*read)(const std::string& path, ImportSink& sink);
};

// The error for a file that turns out not to be a trace. In a folder, skipping one is no loss.
inline absl::Status NoTraceError(std::string_view message) {
  return absl::UnimplementedError(message);
}
inline bool IsNoTrace(const absl::Status& status) { return absl::IsUnimplemented(status); }

bool IsCaptureFile(std::string_view leading);
absl::Status ImportCaptureFile(const std::string& path, ImportSink& sink);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_FORMATS_H_

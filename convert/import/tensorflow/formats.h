// TensorFlow's two formats, plain or gzipped, for the table in convert/import/inputs.cc. JAX writes
// XSpace too.

#ifndef PROFCTL_CONVERT_IMPORT_TENSORFLOW_FORMATS_H_
#define PROFCTL_CONVERT_IMPORT_TENSORFLOW_FORMATS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "convert/import/common/sink.h"

namespace profctl::trace {

// `rank` is for a file of one worker that does not give its own.

bool IsXSpace(std::string_view leading);
absl::Status ImportXSpace(const std::string& path, std::optional<int32_t> rank, ImportSink& sink);

bool IsRunMetadata(std::string_view leading);
absl::Status ImportRunMetadata(const std::string& path, std::optional<int32_t> rank,
                               ImportSink& sink);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_TENSORFLOW_FORMATS_H_

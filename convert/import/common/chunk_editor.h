// Encodes a chunk again, with other names or arguments for some of its spans. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_CHUNK_EDITOR_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_CHUNK_EDITOR_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "trace/chunk/chunk_encoder.h"
#include "trace/chunk/chunk_parser.h"

namespace profctl::trace {

class ChunkEditor {
 public:
  struct Span {
    Name name;
    Args args;
    uint64_t track = 0;
    size_t depth = 0;
    int64_t start_ns = 0;  // On the worker's clock.
  };
  // Returns nothing to leave the span as it is. Otherwise it appends all of the span's arguments to
  // `args`. A span that reaches over several chunks is shown in each, and needs the same answer.
  using Change = absl::FunctionRef<std::optional<Name>(const Span& span, std::string& args)>;

  // A malformed chunk comes back as it is, so that its reader counts the loss.
  absl::StatusOr<std::string> Edit(std::string_view chunk, Change change);

 private:
  ChunkUnpacker unpacker_;
  ChunkEncoder encoder_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_CHUNK_EDITOR_H_

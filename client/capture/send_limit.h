// How much one worker may send in a capture, so that it cannot leave a file that takes hours to
// read. docs/reference/limits.md states the limit. Not thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_SEND_LIMIT_H_
#define PROFCTL_CLIENT_CAPTURE_SEND_LIMIT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace profctl::client {

// Returns the unpacked size that the chunk declares, which a decoder enforces. Returns nothing if
// no agent would send such a chunk.
std::optional<uint64_t> UnpackedBytes(std::string_view chunk);

class SendLimit {
 public:
  // The limit is for a recording of `duration_ns`.
  explicit SendLimit(int64_t duration_ns);

  // Counts a message. Past the limit it fails with ResourceExhausted.
  absl::Status Count(size_t stored_bytes, uint64_t unpacked_bytes);

  // Raises the limit for a recording that lasts `duration_ns`, if that is longer than planned.
  void Lengthen(int64_t duration_ns);
  // Lowers the limit for a recording that ends early, after `duration_ns`.
  void Shorten(int64_t duration_ns);

 private:
  uint64_t max_unpacked_;
  uint64_t unpacked_ = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_SEND_LIMIT_H_

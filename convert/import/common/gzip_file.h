// Reads a file that may be gzipped, a piece at a time, and refuses one that unpacks to too much.
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_GZIP_FILE_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_GZIP_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib names it.

namespace profctl::trace {

class GzipFile {
 public:
  static absl::StatusOr<GzipFile> Open(const std::string& path);

  // The next piece, valid until the next call, or nothing at the end. All but the last have an even
  // size. An error's words can follow the file's name.
  absl::StatusOr<std::string_view> Read();

  // The total size of the pieces so far.
  uint64_t size() const { return size_; }

  // Why the bytes ended early, or may be wrong. Otherwise empty.
  const std::string& damage() const { return damage_; }

 private:
  explicit GzipFile(gzFile_s* file);

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string piece_;
  uint64_t size_ = 0;
  std::string damage_;
};

// What a file's first bytes unpack to, up to a few kilobytes. Plain ones come back unchanged.
std::string UnpackLeading(std::string_view leading);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_GZIP_FILE_H_

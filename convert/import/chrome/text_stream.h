// Reads a file's text as UTF-8, a piece at a time. The file may be gzipped. It is UTF-16 if it
// starts with that encoding's byte order mark, and otherwise UTF-8. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_TEXT_STREAM_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_TEXT_STREAM_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "convert/import/common/gzip_file.h"

namespace profctl::trace::chrome {

class TextStream {
 public:
  static absl::StatusOr<TextStream> Open(const std::string& path);

  // The text that a file's first bytes stand for, as far as they go.
  static std::string Preview(std::string_view leading);

  // Appends the next piece, and returns false at the end. Fails if the file unpacks to too much.
  absl::StatusOr<bool> Read(std::string& text);

  // Why the text ended early, or may be wrong. Otherwise empty.
  const std::string& damage() const { return file_.damage(); }

 private:
  class Decoder {
   public:
    // Only the last `bytes` may be of odd size.
    void Append(std::string_view bytes, std::string& text);

   private:
    enum class Encoding : uint8_t { kUnknown, kUtf8, kUtf16Little, kUtf16Big };

    Encoding encoding_ = Encoding::kUnknown;
    std::u16string utf16_;  // Between calls, the first half of a surrogate pair if one was split.
  };

  explicit TextStream(GzipFile file) : file_(std::move(file)) {}

  GzipFile file_;
  Decoder decoder_;
};

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_TEXT_STREAM_H_

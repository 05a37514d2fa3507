// The bytes of an export on their way to a file: buffered, and gzipped if the name ends in ".gz".
//
//   absl::StatusOr<ExportStream> out = ExportStream::Create(path);
//   out->Write(bytes);
//   return out->Commit();
//
// After a failed write the later ones do nothing, and status() says why. Without Commit, no file
// is left. Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_EXPORT_STREAM_H_
#define PROFCTL_CONVERT_EXPORT_EXPORT_STREAM_H_

#include <zlib.h>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/output_file.h"

namespace profctl::trace {

class ExportStream {
 public:
  // Fails now if the path cannot be written.
  static absl::StatusOr<ExportStream> Create(const std::string& path);

  void Write(std::string_view bytes) {
    buffer_.append(bytes);
    if (buffer_.size() >= kBufferBytes) Flush(/*last=*/false);
  }

  const absl::Status& status() const { return status_; }

  // Ends the file and puts it at its path.
  absl::Status Commit();

 private:
  static constexpr size_t kBufferBytes = 256 << 10;

  struct EndGzip {
    void operator()(z_stream* gzip) const;
  };

  explicit ExportStream(OutputFile file);
  void Flush(bool last);
  absl::Status WriteGzipped(bool last);

  OutputFile file_;
  std::unique_ptr<z_stream, EndGzip> gzip_;  // Null for plain output.
  std::string buffer_;
  absl::Status status_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_EXPORT_STREAM_H_

#include "convert/export/export_stream.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace profctl::trace {

absl::StatusOr<ExportStream> ExportStream::Create(const std::string& path) {
  ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path, OutputFile::Mode::kAllOrNothing));
  ExportStream stream(std::move(file));
  if (path.ends_with(".gz")) {
    constexpr int kGzipFraming = 16;
    constexpr int kDefaultMemoryLevel = 8;
    stream.gzip_.reset(new z_stream{});
    const int result =
        deflateInit2(stream.gzip_.get(), Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kGzipFraming,
                     kDefaultMemoryLevel, Z_DEFAULT_STRATEGY);
    if (result != Z_OK) {
      return absl::InternalError(absl::StrCat("cannot compress ", path, ": ", zError(result)));
    }
  }
  return stream;
}

ExportStream::ExportStream(OutputFile file) : file_(std::move(file)) {}

void ExportStream::EndGzip::operator()(z_stream* gzip) const {
  deflateEnd(gzip);
  delete gzip;
}

absl::Status ExportStream::Commit() {
  Flush(/*last=*/true);
  return status_.ok() ? file_.Commit() : status_;
}

void ExportStream::Flush(bool last) {
  if (status_.ok()) status_ = gzip_ == nullptr ? file_.Write(buffer_) : WriteGzipped(last);
  buffer_.clear();
}

absl::Status ExportStream::WriteGzipped(bool last) {
  gzip_->next_in = reinterpret_cast<Bytef*>(buffer_.data());
  gzip_->avail_in = buffer_.size();
  do {
    char packed[64 << 10];
    gzip_->next_out = reinterpret_cast<Bytef*>(packed);
    gzip_->avail_out = sizeof(packed);
    // This fails only for a stream that was never set up.
    deflate(gzip_.get(), last ? Z_FINISH : Z_NO_FLUSH);
    RETURN_IF_ERROR(file_.Write({packed, sizeof(packed) - gzip_->avail_out}));
  } while (gzip_->avail_out == 0);
  return absl::OkStatus();
}

}  // namespace profctl::trace

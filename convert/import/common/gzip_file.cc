#include "convert/import/common/gzip_file.h"

#include <zlib.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl::trace {
namespace {

constexpr unsigned kPieceBytes = 256 << 10;
constexpr size_t kUnpackedLeadingBytes = 4096;
// Traces shrink 10 to 50 times, one event repeated about 300 times, and one byte 1,000 times.
constexpr uint64_t kMaxRatio = 500;
constexpr uint64_t kAnyRatioBytes = 64 << 20;

}  // namespace

GzipFile::GzipFile(gzFile_s* file) : file_(file, gzclose), piece_(kPieceBytes, '\0') {}

absl::StatusOr<GzipFile> GzipFile::Open(const std::string& path) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  gzbuffer(file, kPieceBytes / 4);
  return GzipFile(file);
}

absl::StatusOr<std::string_view> GzipFile::Read() {
  const int count = gzread(file_.get(), piece_.data(), kPieceBytes);
  const int cause = errno;
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_ERRNO) return absl::ErrnoToStatus(cause, "cannot be read");
  if (error != Z_OK) {
    damage_ = error == Z_BUF_ERROR ? "its gzip data is cut short" : "its gzip data is corrupt";
  }
  if (count <= 0) return std::string_view();
  size_ += count;
  if (size_ > kAnyRatioBytes && std::cmp_greater(size_ / kMaxRatio, gzoffset(file_.get()))) {
    return absl::OutOfRangeError(
        absl::StrCat("unpacks to more than the limit of ", kMaxRatio,
                     " times its size; if it is a trace, gunzip it first"));
  }
  return std::string_view(piece_).substr(0, count);
}

std::string UnpackLeading(std::string_view leading) {
  if (!leading.starts_with("\x1f\x8b")) return std::string(leading);
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  std::string unpacked(kUnpackedLeadingBytes, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(leading.data()));
  stream.avail_in = leading.size();
  stream.next_out = reinterpret_cast<Bytef*>(unpacked.data());
  stream.avail_out = unpacked.size();
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) return "";
  inflate(&stream, Z_SYNC_FLUSH);
  unpacked.resize(stream.total_out);
  inflateEnd(&stream);
  return unpacked;
}

}  // namespace profctl::trace

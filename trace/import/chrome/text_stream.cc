#include "trace/import/chrome/text_stream.h"

#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace profctl::trace::chrome {
namespace {

constexpr unsigned kPieceBytes = 256 << 10;  // Even, so that no UTF-16 unit is split.
// Traces shrink 10 to 50 times, one event repeated about 300 times, and one byte 1,000 times.
constexpr uint64_t kMaxRatio = 500;
constexpr uint64_t kAnyRatioBytes = 64 << 20;
constexpr uint64_t kMaxGibibytes = 64;

void AppendUtf8(uint32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int more = 1 + int{code >= 0x800} + int{code >= 0x10000};
  text.push_back(static_cast<char>((0xff80 >> more) | (code >> (6 * more))));
  for (int i = more - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f)));
  }
}

}  // namespace

TextStream::TextStream(gzFile_s* file) : file_(file, gzclose) {}

absl::StatusOr<TextStream> TextStream::Open(const std::string& path) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  gzbuffer(file, kPieceBytes / 4);
  return TextStream(file);
}

std::string TextStream::Preview(std::string_view leading) {
  std::string bytes(leading);
  if (z_stream stream{};
      leading.starts_with("\x1f\x8b") && inflateInit2(&stream, MAX_WBITS + 16) == Z_OK) {
    bytes.resize(4096);
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(leading.data()));
    stream.avail_in = leading.size();
    stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream.avail_out = bytes.size();
    inflate(&stream, Z_SYNC_FLUSH);
    bytes.resize(stream.total_out);
    inflateEnd(&stream);
  }
  std::string text;
  TextStream(nullptr).Decode(bytes, text);
  return text;
}

absl::StatusOr<bool> TextStream::Read(std::string& text) {
  piece_.resize(kPieceBytes);
  const int size = gzread(file_.get(), piece_.data(), kPieceBytes);
  const int cause = errno;
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_ERRNO) return absl::ErrnoToStatus(cause, "cannot be read");
  if (error != Z_OK) {
    damage_ = error == Z_BUF_ERROR ? "its gzip data is cut short" : "its gzip data is corrupt";
  }
  if (size <= 0) return false;
  unpacked_ += size;
  if (unpacked_ > kMaxGibibytes << 30) {
    return absl::OutOfRangeError(absl::StrCat("has more text than the limit of ", kMaxGibibytes,
                                              " GiB; record a shorter trace"));
  }
  if (unpacked_ > kAnyRatioBytes &&
      std::cmp_greater(unpacked_ / kMaxRatio, gzoffset(file_.get()))) {
    return absl::OutOfRangeError(
        absl::StrCat("unpacks to more than the limit of ", kMaxRatio,
                     " times its size; if it is a trace, gunzip it first"));
  }
  Decode(std::string_view(piece_).substr(0, size), text);
  return true;
}

void TextStream::Decode(std::string_view bytes, std::string& text) {
  if (encoding_ == Encoding::kUnknown) {
    // JSON begins with ASCII, so a zero byte tells UTF-16 that has no mark.
    const auto is_zero = [&](size_t at) { return bytes.size() > 1 && bytes[at] == '\0'; };
    if (absl::ConsumePrefix(&bytes, "\xff\xfe") || is_zero(1)) {
      encoding_ = Encoding::kUtf16Little;
    } else if (absl::ConsumePrefix(&bytes, "\xfe\xff") || is_zero(0)) {
      encoding_ = Encoding::kUtf16Big;
    } else {
      absl::ConsumePrefix(&bytes, "\xef\xbb\xbf");
      encoding_ = Encoding::kUtf8;
    }
  }
  if (encoding_ == Encoding::kUtf8) {
    text += bytes;
    return;
  }
  // Not iconv, whose UTF-16 is a module that small containers leave out.
  constexpr uint32_t kReplacement = 0xfffd;
  const size_t high = encoding_ == Encoding::kUtf16Little ? 1 : 0;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const uint32_t unit =
        static_cast<uint8_t>(bytes[i + high]) * 256U + static_cast<uint8_t>(bytes[i + 1 - high]);
    const uint32_t before = std::exchange(high_surrogate_, unit >> 10 == 0x36 ? unit : 0);
    if (unit >> 10 == 0x37) {
      AppendUtf8(before == 0 ? kReplacement : 0x10000 + ((before & 0x3ff) << 10) + (unit & 0x3ff),
                 text);
      continue;
    }
    if (before != 0) AppendUtf8(kReplacement, text);
    if (high_surrogate_ == 0) AppendUtf8(unit, text);
  }
}

}  // namespace profctl::trace::chrome

#include "convert/import/chrome/text_stream.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"

namespace profctl::trace::chrome {
namespace {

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

absl::StatusOr<TextStream> TextStream::Open(const std::string& path) {
  ASSIGN_OR_RETURN(GzipFile file, GzipFile::Open(path));
  return TextStream(std::move(file));
}

std::string TextStream::Preview(std::string_view leading) {
  std::string text;
  Decoder().Append(UnpackLeading(leading), text);
  return text;
}

absl::StatusOr<bool> TextStream::Read(std::string& text) {
  ASSIGN_OR_RETURN(const std::string_view piece, file_.Read());
  if (piece.empty()) return false;
  if (file_.size() > kMaxGibibytes << 30) {
    return absl::OutOfRangeError(absl::StrCat("has more text than the limit of ", kMaxGibibytes,
                                              " GiB; record a shorter trace"));
  }
  decoder_.Append(piece, text);
  return true;
}

void TextStream::Decoder::Append(std::string_view bytes, std::string& text) {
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

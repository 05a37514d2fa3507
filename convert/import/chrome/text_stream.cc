#include "convert/import/chrome/text_stream.h"

#include <endian.h>

#include <cstring>
#include <locale>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"

namespace profctl::trace::chrome {
namespace {

constexpr uint64_t kMaxGibibytes = 64;

// Moves the whole characters of `utf16` to `text`. An unpaired surrogate becomes U+FFFD. This uses
// the C++ library and not iconv, whose UTF-16 is a module that small containers leave out.
void ConvertToUtf8(std::u16string& utf16, std::string& text) {
  using Converter = std::codecvt<char16_t, char8_t, std::mbstate_t>;
  const auto& converter = std::use_facet<Converter>(std::locale::classic());
  std::u8string utf8(3 * utf16.size(), 0);  // No unit takes more than three bytes.
  std::mbstate_t state{};
  const char16_t* from = utf16.data();
  char8_t* to = utf8.data();
  while (converter.out(state, from, utf16.data() + utf16.size(), from, to,
                       utf8.data() + utf8.size(), to) == Converter::error) {
    utf16[from - utf16.data()] = u'\ufffd';
  }
  text.append(utf8.data(), to);
  utf16.erase(0, from - utf16.data());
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
    if (absl::ConsumePrefix(&bytes, "\xff\xfe")) {
      encoding_ = Encoding::kUtf16Little;
    } else if (absl::ConsumePrefix(&bytes, "\xfe\xff")) {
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
  const size_t held = utf16_.size();
  const size_t units = bytes.size() / 2;
  utf16_.resize(held + units);
  std::memcpy(&utf16_[held], bytes.data(), 2 * units);
  for (char16_t& unit : std::span(utf16_).subspan(held)) {
    unit = encoding_ == Encoding::kUtf16Little ? le16toh(unit) : be16toh(unit);
  }
  ConvertToUtf8(utf16_, text);
}

}  // namespace profctl::trace::chrome

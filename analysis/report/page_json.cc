#include "analysis/report/page_json.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace profctl::analysis::report {

PageJson& PageJson::Value(std::string_view value) {
  if (needs_comma_) text_ += ',';
  text_ += value;
  needs_comma_ = true;
  return *this;
}

PageJson& PageJson::Open(std::string_view bracket) {
  Value(bracket);
  needs_comma_ = false;
  return *this;
}

PageJson& PageJson::Close(std::string_view bracket) {
  needs_comma_ = false;
  return Value(bracket);
}

PageJson& PageJson::Key(std::string_view key) { return Open(absl::StrCat("\"", key, "\":")); }

PageJson& PageJson::Number(int64_t value) { return Value(absl::StrCat(value)); }

PageJson& PageJson::Rounded(int64_t value) {
  if (value < 10'000) return Number(value);
  int exponent = 1;
  for (; value >= 10'000; value /= 10) ++exponent;
  return Value(absl::StrCat((value + 5) / 10, "e", exponent));
}

PageJson& PageJson::Text(std::string_view bytes, size_t limit) {
  Value("\"");
  const size_t end = text_.size() + limit;
  for (const char byte : ToTerminalText(bytes.substr(0, limit + 8))) {
    const bool continues_character = (byte & 0xc0) == 0x80;
    if (text_.size() >= end && !continues_character) {
      text_ += "\\u2026";
      break;
    }
    if (byte == '<') {  // Without it, nothing can end the element or open a comment.
      text_ += "\\u003c";
      continue;
    }
    if (byte == '"' || byte == '\\') text_ += '\\';
    text_ += byte;
  }
  text_ += '"';
  return *this;
}

}  // namespace profctl::analysis::report

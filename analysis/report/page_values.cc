#include "analysis/report/page_values.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace profctl::analysis::report {

std::string PageText(std::string_view bytes, size_t limit) {
  std::string text = ToTerminalText(bytes.substr(0, limit + 8));
  size_t json_bytes = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool continues_character = (text[i] & 0xc0) == 0x80;
    if (json_bytes >= limit && !continues_character) return text.substr(0, i) + "\u2026";
    json_bytes += text[i] == '"' || text[i] == '\\' ? 2 : 1;
    if (text[i] == '<') json_bytes += 5;  // It becomes an escape of six bytes.
  }
  return text;
}

std::string RoundedNumber(int64_t value) {
  if (value < 10'000) return absl::StrCat(value);
  int exponent = 1;
  for (; value >= 10'000; value /= 10) ++exponent;
  return absl::StrCat((value + 5) / 10, "e", exponent);
}

}  // namespace profctl::analysis::report

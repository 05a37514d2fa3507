#include "agent/profile/json.h"

#include <charconv>
#include <cmath>
#include <concepts>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "trace/text.h"

namespace profctl::profile {
namespace {

constexpr int64_t kMaxExactInteger = (int64_t{1} << 53) - 1;

std::string Spell(std::string_view bytes) {
  std::string json = "\"";
  for (const char byte : trace::ToValidUtf8(bytes)) {
    if (static_cast<uint8_t>(byte) < 0x20) {
      absl::StrAppend(&json, "\\u", absl::Hex(byte, absl::kZeroPad4));
      continue;
    }
    if (byte == '"' || byte == '\\') json += '\\';
    json += byte;
  }
  return json += '"';
}

std::string Spell(bool value) { return value ? "true" : "false"; }

std::string Spell(double value) {
  if (std::isnan(value)) return R"("NaN")";
  if (std::isinf(value)) return value > 0 ? R"("Infinity")" : R"("-Infinity")";
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value, std::chars_format::general).ptr};
}

std::string Spell(std::integral auto value) {
  const bool exact = std::cmp_less_equal(value, kMaxExactInteger) &&
                     std::cmp_greater_equal(value, -kMaxExactInteger);
  return exact ? absl::StrCat(value) : absl::StrCat("\"", value, "\"");
}

}  // namespace

std::string ToJson(const trace::ArgValue& value) {
  return std::visit([](auto typed) { return Spell(typed); }, value);
}

std::string ToJsonList(std::span<const std::string> texts) {
  const auto append = [](std::string* out, std::string_view text) { *out += Spell(text); };
  return absl::StrCat("[", absl::StrJoin(texts, ",", append), "]");
}

}  // namespace profctl::profile

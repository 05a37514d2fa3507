#include "base/text.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <iterator>
#include <optional>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace profctl {
namespace {

bool ActsOnTerminal(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string Escape(std::string_view bytes, bool for_terminal) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::optional<Utf8Character> character = FirstCharacter(bytes);
    const size_t size = character ? character->size : 1;
    if (character && !(for_terminal && ActsOnTerminal(character->code))) {
      text.append(bytes.substr(0, size));
    } else if (size == 1) {
      absl::StrAppendFormat(&text, "\\x%02x", static_cast<uint8_t>(bytes[0]));
    } else if (character) {
      absl::StrAppendFormat(&text, "\\u%04x", static_cast<uint32_t>(character->code));
    }
    bytes.remove_prefix(size);
  }
  return text;
}

// Each unit is a thousand of the one before.
std::string FormatScaled(double value, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; std::abs(value) >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  int decimals = 0;
  if (unit > 0 && std::abs(value) < 99.95) decimals = std::abs(value) < 9.995 ? 2 : 1;
  return absl::StrFormat("%.*f %s", decimals, value, units[unit]);
}

}  // namespace

// Follows RFC 3629: no overlong form, no surrogate, nothing past U+10FFFF.
std::optional<Utf8Character> FirstCharacter(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t size = std::countl_one(lead);
  if (size == 0) return Utf8Character{lead, 1};
  if (size == 1 || size > 4 || size > bytes.size()) return std::nullopt;
  char32_t code = lead & (0x7fU >> size);
  for (const char byte : bytes.substr(1, size - 1)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    code = (code << 6) | (byte & 0x3f);
  }
  constexpr char32_t kSmallest[] = {0x80, 0x800, 0x10000};
  if (code < kSmallest[size - 2] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
    return std::nullopt;
  }
  return Utf8Character{code, size};
}

std::string ToValidUtf8(std::string_view bytes) { return Escape(bytes, false); }

std::string ToTerminalText(std::string_view bytes) { return Escape(bytes, true); }

std::string FormatDuration(int64_t ns) {
  constexpr std::string_view kUnits[] = {"ns", "us", "ms", "s"};
  return FormatScaled(static_cast<double>(ns), kUnits);
}

std::string FormatAge(int64_t ns) {
  const int64_t seconds = (ns + 500'000'000) / 1'000'000'000;
  if (seconds < 2) return "a second";
  if (seconds < 120) return absl::StrFormat("%d seconds", seconds);
  if (seconds < 7200) return absl::StrFormat("%d minutes", (seconds + 30) / 60);
  return absl::StrFormat("%d hours", (seconds + 1800) / 3600);
}

std::string FormatBytes(uint64_t bytes) {
  constexpr std::string_view kUnits[] = {"B", "kB", "MB", "GB", "TB"};
  return FormatScaled(static_cast<double>(bytes), kUnits);
}

std::string FormatDouble(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  char digits[32];
  // Left to choose, to_chars prints some doubles as integers too long for any integer type.
  return {digits, std::to_chars(digits, std::end(digits), value, std::chars_format::general).ptr};
}

std::string FormatCount(uint64_t count) {
  std::string digits = absl::StrCat(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

}  // namespace profctl

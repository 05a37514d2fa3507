#include "convert/import/chrome/numbers.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::trace::chrome {
namespace {

struct Scaled {
  int64_t value = 0;
  bool exact = true;
};

// The number times 10 to the power of `shift`, rounded.
std::optional<Scaled> Scale(std::string_view text, int64_t shift) {
  text = absl::StripAsciiWhitespace(text);
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const auto digits = [&text] {
    const size_t count =
        std::ranges::find_if_not(text, [](char c) { return c >= '0' && c <= '9'; }) - text.begin();
    const std::string_view taken = text.substr(0, count);
    text.remove_prefix(count);
    return taken;
  };
  const std::string_view whole = digits();
  std::string_view fraction;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    fraction = digits();
  }
  int32_t exponent = 0;
  if (whole.empty() && fraction.empty()) return std::nullopt;
  if (!text.empty() &&
      (absl::ascii_tolower(text[0]) != 'e' || !absl::SimpleAtoi(text.substr(1), &exponent))) {
    return std::nullopt;
  }
  int64_t before_point = std::ssize(whole) + exponent + shift;
  Scaled scaled;
  bool overflows = false;
  const auto append = [&](int digit) {
    overflows |= __builtin_mul_overflow(scaled.value, 10, &scaled.value);
    overflows |= __builtin_add_overflow(scaled.value, digit, &scaled.value);
  };
  for (const std::string_view part : {whole, fraction}) {
    for (const char c : part) {
      if (before_point > 0) {
        append(c - '0');
      } else if (c != '0') {
        scaled.exact = false;
        if (before_point == 0 && c >= '5') {
          overflows |= __builtin_add_overflow(scaled.value, 1, &scaled.value);
        }
      }
      --before_point;
    }
  }
  for (; before_point > 0 && scaled.value != 0 && !overflows; --before_point) append(0);
  if (overflows) return std::nullopt;
  if (negative) scaled.value = -scaled.value;
  return scaled;
}

}  // namespace

std::optional<int64_t> ParseInteger(std::string_view text) {
  const std::optional<Scaled> scaled = Scale(text, 0);
  return scaled && scaled->exact ? std::optional(scaled->value) : std::nullopt;
}

std::optional<int64_t> ParseMicros(std::string_view text) {
  const std::optional<Scaled> scaled = Scale(text, 3);
  return scaled && IsValidTime(scaled->value) ? std::optional(scaled->value) : std::nullopt;
}

}  // namespace profctl::trace::chrome

#include "client/cli/values.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "trace/file/messages.h"

namespace profctl::cli {

absl::StatusOr<int64_t> ParseDurationNs(std::string_view flag, std::string_view text,
                                        bool allow_zero) {
  const auto bad = [&](std::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat(flag, " '", text, "' ", cause));
  };
  double seconds = NAN;
  if (absl::Duration duration; !absl::SimpleAtod(text, &seconds)) {
    const bool parsed = absl::ParseDuration(absl::StripAsciiWhitespace(text), &duration);
    seconds = parsed ? absl::ToDoubleSeconds(duration) : NAN;
  }
  if (std::isnan(seconds)) {
    return bad("is not a duration; write seconds, as 5 or 0.5, or a unit, as 500ms or 2m");
  }
  if (seconds < 0) return bad("is negative");
  if (seconds > trace::kMaxDurationSeconds) return bad("is longer than the limit of 24 hours");
  const int64_t ns = std::llround(seconds * 1e9);
  if (ns == 0 && !allow_zero) return bad("must be more than 0");
  return ns;
}

absl::StatusOr<double> ParseShare(std::string_view flag, std::string_view text) {
  std::string_view number = absl::StripAsciiWhitespace(text);
  const bool has_sign = absl::ConsumeSuffix(&number, "%");
  double percent = 0;
  if (!absl::SimpleAtod(number, &percent) || !std::isfinite(percent) || percent < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " '", text, "' is not a percentage such as 5% or 2.5%"));
  }
  if (!has_sign && percent > 0) {
    return absl::InvalidArgumentError(absl::StrCat(flag, " '", text, "' could mean ", percent,
                                                   "% or ", 100 * percent, "%; write the % sign"));
  }
  return percent / 100;
}

absl::StatusOr<double> ParseBytes(std::string_view flag, std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}, {"kb", 1e3},
      {"mb", 1e6},     {"gb", 1e9},     {"tb", 1e12},    {"b", 1}};
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  for (const auto& [unit, bytes] : kUnits) {
    std::string_view number = lower;
    if (double count = 0; absl::ConsumeSuffix(&number, unit) && absl::SimpleAtod(number, &count) &&
                          count >= 0 && std::isfinite(count * bytes)) {
      return count * bytes;
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " '", text, "' is not a size such as 512MiB, 1.5GB or 4096B"));
}

absl::StatusOr<std::vector<std::pair<int32_t, int32_t>>> ParseRanks(std::string_view text) {
  absl::Status bad = absl::InvalidArgumentError(
      absl::StrCat("--ranks '", text, "' is not a list of ranks such as 0,2-3"));
  std::vector<std::pair<int32_t, int32_t>> ranges;
  for (const std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const size_t dash = item.find('-');
    auto& [first, last] = ranges.emplace_back();
    if (!absl::SimpleAtoi(item.substr(0, dash), &first) ||
        !absl::SimpleAtoi(dash == std::string_view::npos ? item : item.substr(dash + 1), &last) ||
        last < first) {
      return bad;
    }
  }
  if (ranges.empty()) return bad;
  return ranges;
}

}  // namespace profctl::cli

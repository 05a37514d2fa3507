// The columns and cells that the summary's tables share.

#ifndef PROFCTL_ANALYSIS_SUMMARY_CELLS_H_
#define PROFCTL_ANALYSIS_SUMMARY_CELLS_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/table.h"
#include "base/text.h"
#include "trace/stats/op_stats.h"

namespace profctl::analysis {

inline constexpr Table::Align kLeft = Table::Align::kLeft;

inline Table::Column Optional(std::string_view title, Table::Align align = Table::Align::kRight) {
  return {.title = title, .align = align, .optional = true};
}

inline std::string CountOrBlank(uint64_t count) { return count > 0 ? FormatCount(count) : ""; }

inline std::string SignedBytes(int64_t bytes) {
  const auto magnitude = static_cast<uint64_t>(bytes);
  return bytes < 0 ? "-" + FormatBytes(-magnitude) : FormatBytes(magnitude);
}

inline std::string NumberOrDash(int64_t number, int64_t least) {
  return number >= least ? absl::StrCat(number) : "-";
}

inline std::string Percent(int64_t part, int64_t whole) {
  if (whole <= 0) return "-";
  return absl::StrFormat("%.0f%%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

template <typename Row>
std::span<const Row> First(const std::vector<Row>& rows, size_t count) {
  return std::span(rows).first(std::min(count, rows.size()));
}

inline std::string More(size_t rows, size_t max_rows) {
  if (rows <= max_rows) return "";
  return absl::StrCat("and ", FormatCount(rows - max_rows),
                      " more; --top shows more, and --json all\n");
}

// Three significant digits and a prefix: "0.25", "1.5 G".
inline std::string Quantity(double value) {
  constexpr std::string_view kPrefixes[] = {"", " k", " M", " G", " T", " P", " E"};
  size_t prefix = 0;
  for (; std::abs(value) >= 999.5 && prefix + 1 < std::size(kPrefixes); ++prefix) value /= 1000;
  return absl::StrFormat("%.3g%s", value, kPrefixes[prefix]);
}

// Running, preempted and blocked. All are blank where there is no split.
inline std::array<std::string, 3> SplitPercents(const std::optional<trace::TimeSplit>& split) {
  if (!split) return {};
  const int64_t whole = trace::SaturatingAdd(
      split->running_ns, trace::SaturatingAdd(split->preempted_ns, split->blocked_ns));
  return {Percent(split->running_ns, whole), Percent(split->preempted_ns, whole),
          Percent(split->blocked_ns, whole)};
}

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_CELLS_H_

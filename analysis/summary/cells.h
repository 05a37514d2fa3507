// The columns and cells that the summary's tables share.

#ifndef PROFCTL_ANALYSIS_SUMMARY_CELLS_H_
#define PROFCTL_ANALYSIS_SUMMARY_CELLS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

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

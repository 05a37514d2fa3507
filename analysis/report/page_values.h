// Shortens the texts and numbers in the page's data, so that the page's size has a limit.

#ifndef PROFCTL_ANALYSIS_REPORT_PAGE_VALUES_H_
#define PROFCTL_ANALYSIS_REPORT_PAGE_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace profctl::analysis::report {

inline constexpr size_t kNameBytes = 200;
inline constexpr size_t kSentenceBytes = 1000;

// Spells out what cannot be shown, as for a terminal. Text that would take more than `limit` bytes
// as JSON is cut there, and ends in an ellipsis.
std::string PageText(std::string_view bytes, size_t limit = kNameBytes);

// As much of a name as PageText needs, for code that stores names.
inline std::string_view ClipName(std::string_view name) { return name.substr(0, kNameBytes + 8); }

// Returns `value` as a JSON number, with three significant digits where that is shorter.
std::string RoundedNumber(int64_t value);

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_PAGE_VALUES_H_

// Reads decimal numbers in any spelling, exactly. A double holds microseconds since the epoch only
// to about 250 ns.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_NUMBERS_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_NUMBERS_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace profctl::trace::chrome {

// Reads "1000", "1000.0" and "1e3" alike. Returns nothing for a fraction or a number out of range.
std::optional<int64_t> ParseInteger(std::string_view text);

// Reads microseconds, to the nearest nanosecond. Returns nothing unless the result is a valid time.
std::optional<int64_t> ParseMicros(std::string_view text);

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_NUMBERS_H_

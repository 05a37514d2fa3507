// Lays out workers' progress as a table that fits a screen. Workers' text is escaped.

#ifndef PROFCTL_CLIENT_WATCH_LAYOUT_H_
#define PROFCTL_CLIENT_WATCH_LAYOUT_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "client/watch/reading.h"

namespace profctl::client::watch {

// At most `max_lines` lines. Workers are in the order of their ranks if all fit. Otherwise the
// silent and the slowest come first, and the last line counts the rest.
std::string ProgressTable(Readings readings, size_t max_lines);

// Cuts each line after `max_width` characters.
std::string CutLines(std::string_view text, size_t max_width);

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_LAYOUT_H_

// Keeps users' bytes from breaking whatever they are written into, and prints quantities.

#ifndef PROFCTL_BASE_TEXT_H_
#define PROFCTL_BASE_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace profctl {

// Spells each byte that is not part of well-formed UTF-8 as `\xNN`, so that distinct names stay
// distinct and strict parsers accept them.
std::string ToValidUtf8(std::string_view bytes);

// The same, and spells out whatever a terminal would act on: control characters, line ends and
// changes of text direction.
std::string ToTerminalText(std::string_view bytes);

// Three significant digits and a unit: "312 ns", "1.25 ms", "42.0 s".
std::string FormatDuration(int64_t ns);

// "512 B", "1.25 MB".
std::string FormatBytes(uint64_t bytes);

// "1,234,567".
std::string FormatCount(uint64_t count);

}  // namespace profctl

#endif  // PROFCTL_BASE_TEXT_H_

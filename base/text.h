// Keeps users' bytes from breaking whatever they are written into, and prints quantities.

#ifndef PROFCTL_BASE_TEXT_H_
#define PROFCTL_BASE_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace profctl {

struct Utf8Character {
  char32_t code;
  size_t size;  // In bytes.
};

// Returns nothing unless `bytes` starts with a well-formed UTF-8 character.
std::optional<Utf8Character> FirstCharacter(std::string_view bytes);

// Spells each byte that is not part of well-formed UTF-8 as `\xNN`, so that distinct names stay
// distinct and strict parsers accept them.
std::string ToValidUtf8(std::string_view bytes);

// The same, and spells out whatever a terminal would act on: control characters, line ends and
// changes of text direction.
std::string ToTerminalText(std::string_view bytes);

// Three significant digits and a unit: "312 ns", "1.25 ms", "42.0 s".
std::string FormatDuration(int64_t ns);

// In the largest unit of which it has two: "45 seconds", "12 minutes", "26 hours".
std::string FormatAge(int64_t ns);

// "512 B", "1.25 MB".
std::string FormatBytes(uint64_t bytes);

// The fewest digits that read back as `value`: "2", "0.1", "1e+300", "NaN", "-Infinity".
std::string FormatDouble(double value);

// "1,234,567".
std::string FormatCount(uint64_t count);

}  // namespace profctl

#endif  // PROFCTL_BASE_TEXT_H_

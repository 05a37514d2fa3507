#include "base/shell_word.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace profctl {

std::string ShellWord(std::string_view path) {
  std::string word = absl::StrCat(path.starts_with('-') ? "./" : "", path);
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-./+,:@", c);
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  if (ToTerminalText(word) == word) {
    return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
  }
  std::string quoted = "$'";
  for (const char c : word) {
    quoted += plain(c) ? std::string(1, c) : absl::StrFormat("\\x%02x", static_cast<uint8_t>(c));
  }
  return quoted + "'";
}

}  // namespace profctl

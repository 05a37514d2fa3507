// Writes JSON that is safe inside a script element, with a limit on the size of every text.
//
//   json.Open("{").Key("name").Text(name).Key("times").Open("[").Number(1).Close("]").Close("}");
//
// Not thread-safe.

#ifndef PROFCTL_ANALYSIS_REPORT_PAGE_JSON_H_
#define PROFCTL_ANALYSIS_REPORT_PAGE_JSON_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace profctl::analysis::report {

class PageJson {
 public:
  static constexpr size_t kNameBytes = 200;
  static constexpr size_t kSentenceBytes = 1000;

  // As much of a name as Text needs, for those that keep names.
  static std::string_view Clip(std::string_view name) { return name.substr(0, kNameBytes + 8); }

  PageJson& Open(std::string_view bracket);
  PageJson& Close(std::string_view bracket);
  PageJson& Key(std::string_view key);
  PageJson& Null() { return Value("null"); }
  PageJson& Bool(bool value) { return Value(value ? "true" : "false"); }
  PageJson& Number(int64_t value);
  // To three significant digits, which is shorter.
  PageJson& Rounded(int64_t value);
  // Spells out what cannot be shown, as for a terminal. Past `limit` bytes of output it ends in an
  // ellipsis.
  PageJson& Text(std::string_view bytes, size_t limit = kNameBytes);

  PageJson& Field(std::string_view key, int64_t value) { return Key(key).Number(value); }
  PageJson& Field(std::string_view key, std::string_view name) { return Key(key).Text(name); }

  const std::string& text() const { return text_; }

 private:
  PageJson& Value(std::string_view value);

  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_PAGE_JSON_H_

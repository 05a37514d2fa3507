#include "analysis/place.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace profctl::analysis {
namespace {

// A C++ name's template arguments and parameters can fill a screen. An operator's brackets may not
// pair up, so its name stays whole.
std::string Abridged(std::string_view name) {
  constexpr size_t kLongName = 60;
  if (name.size() <= kLongName || absl::StrContains(name, "operator<") ||
      absl::StrContains(name, "operator>") || absl::StrContains(name, "->")) {
    return std::string(name);
  }
  std::string kept;
  int depth = 0;
  for (const char each : name) {
    if ((each == '>' || each == ')') && depth > 0) {
      --depth;
      if (depth == 0 && each == '>') kept += "...";
    }
    if (depth == 0) kept += each;
    if (each == '<' || each == '(') ++depth;
  }
  return kept;
}

}  // namespace

std::string Place::Words() const {
  const Frame frame = Frame::Parse(function);
  if (frame.source.empty()) return absl::StrCat("`", Abridged(function), "`");
  // A generator expression or a lambda goes by the function that it is in.
  return absl::StrCat("`", frame.name.substr(0, frame.name.find(".<locals>.<")), "` (",
                      frame.source, ")");
}

std::string Place::HolderWords() const {
  return absl::StrCat(tid != 0 ? absl::StrCat("thread ", tid) : "another thread", " holds",
                      empty() ? "" : " in " + Words());
}

}  // namespace profctl::analysis

#include "convert/import/remarks.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace profctl::trace {

std::string ListSome(const std::vector<std::string>& items, std::string_view separator) {
  constexpr size_t kMaxListed = 5;
  const size_t listed = std::min(items.size(), kMaxListed);
  return absl::StrCat(
      absl::StrJoin(std::span(items).first(listed), separator),
      items.size() > listed ? absl::StrCat(separator, "and ", items.size() - listed, " more") : "");
}

std::string Skipped(const std::vector<std::string>& files, std::string_view why) {
  return absl::StrCat("skipped ", files.size(), files.size() == 1 ? " file " : " files ", why, " (",
                      ListSome(files, "; "), ")");
}

}  // namespace profctl::trace

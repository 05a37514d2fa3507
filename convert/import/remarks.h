// What an import's output says about the import itself.

#ifndef PROFCTL_CONVERT_IMPORT_REMARKS_H_
#define PROFCTL_CONVERT_IMPORT_REMARKS_H_

#include <string>
#include <string_view>
#include <vector>

namespace profctl::trace {

struct Remarks {
  std::vector<std::string> notes;
  std::vector<std::string> losses;
};

// Joins the first few items, and says how many more there are.
std::string ListSome(const std::vector<std::string>& items, std::string_view separator);

// "skipped 2 files WHY (a; b)"
std::string Skipped(const std::vector<std::string>& files, std::string_view why);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_REMARKS_H_

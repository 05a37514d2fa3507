// What a trace says outside its events, whether before or after them.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_PREAMBLE_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_PREAMBLE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace profctl::trace::chrome {

struct Preamble {
  static bool Wants(std::string_view key);
  // Takes a member of the outermost object, as JSON.
  void Take(std::string_view key, std::string_view text);

  bool is_kineto = false;
  bool is_export = false;  // profctl wrote it.
  int64_t base_ns = 0;     // Its times count from here.
  std::string host;
  std::string backend;
  std::string gpu_model;  // Empty also where the host has several.
  std::optional<int32_t> rank;
  std::optional<int32_t> world_size;
  std::map<std::string, std::vector<int32_t>> groups;
  bool has_subgroups = false;
};

// Returns nothing unless the text is a whole number that could be a rank.
std::optional<int32_t> ParseRank(std::string_view text);

// The number in "rank 3", "trace_rank3.json" or "Rank-3".
std::optional<int32_t> FindRank(std::string_view name);

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_PREAMBLE_H_

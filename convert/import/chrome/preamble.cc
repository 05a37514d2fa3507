#include "convert/import/chrome/preamble.h"

#include <algorithm>
#include <limits>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "convert/import/chrome/json_object.h"
#include "convert/import/chrome/numbers.h"

namespace profctl::trace::chrome {
namespace {

// A worker's description must fit one record of the capture file.
constexpr size_t kMaxGroups = 256;
constexpr size_t kMaxGroupRanks = 100'000;
constexpr size_t kMaxPreambleTextBytes = 256;

// PyTorch cuts a list of over 30 ranks to "[0, 2, 4, ...]" or "[0, 2, 4, ..., 126]". This gives the
// whole list if what is left proves that the ranks are evenly spaced, and otherwise none.
std::vector<int32_t> RestoreRanks(std::span<const int32_t> head, std::optional<int32_t> last,
                                  int32_t size, int32_t world_size) {
  if (head.size() < 2 || size <= std::ssize(head) || std::cmp_greater(size, kMaxGroupRanks)) {
    return {};
  }
  const int64_t stride = int64_t{head[1]} - head[0];
  const int64_t end = head[0] + (stride * (size - 1));
  if (stride <= 0 || (last ? end != *last : size != world_size || end != size - 1)) return {};
  std::vector<int32_t> ranks(size);
  for (int32_t i = 0; i < size; ++i) ranks[i] = static_cast<int32_t>(head[0] + (stride * i));
  if (!std::equal(head.begin(), head.end(), ranks.begin())) return {};
  return ranks;
}

void ReadGroups(std::string_view configs, Preamble& preamble) {
  JsonObject config;
  size_t room = kMaxGroupRanks;
  preamble.groups.clear();
  for (const std::string_view text : SplitArray(configs)) {
    if (!config.Parse(text)) continue;
    std::vector<int32_t> ranks;
    const std::vector<std::string_view> listed = SplitArray(TextOf(config.members(), "ranks"));
    const auto cut = std::ranges::find(listed, "...");
    for (const std::string_view rank : std::span(listed.begin(), cut)) {
      if (const std::optional<int32_t> number = ParseRank(rank)) ranks.push_back(*number);
    }
    if (ranks.empty()) continue;
    const int32_t world_size = preamble.world_size.value_or(0);
    auto size = static_cast<int32_t>(ranks.size());
    if (cut != listed.end()) {
      size = ParseRank(TextOf(config.members(), "pg_size")).value_or(0);
      ranks = RestoreRanks(ranks, ParseRank(listed.back()), size, world_size);
    }
    if (size < world_size) preamble.has_subgroups = true;
    if (ranks.empty() || ranks.size() > room || preamble.groups.size() == kMaxGroups) continue;
    room -= ranks.size();
    preamble
        .groups[std::string(TextOf(config.members(), "pg_name").substr(0, kMaxPreambleTextBytes))] =
        std::move(ranks);
  }
}

}  // namespace

bool Preamble::Wants(std::string_view key) {
  return key == "distributedInfo" || key == "baseTimeNanoseconds" || key == "host_name" ||
         key == "deviceProperties" || key == "otherData";
}

void Preamble::Take(std::string_view key, std::string_view text) {
  JsonObject object;
  if (key == "baseTimeNanoseconds" || key == "host_name") {
    if (!object.Parse(absl::StrCat(R"({"":)", text, "}"))) return;
    const std::string_view value = TextOf(object.members(), "");
    if (key == "host_name") {
      host = value.substr(0, kMaxPreambleTextBytes);
    } else {
      base_ns = ParseInteger(value).value_or(0);
    }
  } else if (key == "deviceProperties") {
    is_kineto = true;
    std::set<std::string> models;
    for (const std::string_view device : SplitArray(text)) {
      if (!object.Parse(absl::StripAsciiWhitespace(device))) continue;
      models.emplace(TextOf(object.members(), "name").substr(0, kMaxPreambleTextBytes));
    }
    if (models.size() == 1) gpu_model = *models.begin();
  } else if (!object.Parse(text)) {
    return;
  } else if (key == "distributedInfo") {
    is_kineto = true;
    backend = TextOf(object.members(), "backend");
    rank = ParseRank(TextOf(object.members(), "rank"));
    world_size = ParseRank(TextOf(object.members(), "world_size"));
    ReadGroups(TextOf(object.members(), "pg_config"), *this);
  } else if (const auto start_ns = ParseInteger(TextOf(object.members(), "start_wall_ns"))) {
    is_export = true;
    base_ns = *start_ns;
  }
}

std::optional<int32_t> ParseRank(std::string_view text) {
  const int64_t number = ParseInteger(text).value_or(-1);
  if (number < 0 || number > std::numeric_limits<int32_t>::max()) return std::nullopt;
  return static_cast<int32_t>(number);
}

std::optional<int32_t> FindRank(std::string_view name) {
  // Names that were pasted from a document may have a no-break space, wide or narrow.
  const std::string lower =
      absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"\u00a0", " "}, {"\u202f", " "}});
  for (size_t at = lower.find("rank"); at != std::string::npos; at = lower.find("rank", at + 1)) {
    std::string_view rest = std::string_view(lower).substr(at + 4);
    const std::string_view before = std::string_view(lower).substr(0, at);
    const bool is_local = at >= 6 && before.substr(at - 6, 5) == "local";
    if (is_local || (at > 0 && absl::ascii_isalpha(before.back()))) continue;
    rest.remove_prefix(std::min({rest.find_first_not_of(" _-=:"), rest.size(), size_t{2}}));
    if (const auto rank = ParseRank(rest.substr(0, rest.find_first_not_of("0123456789")))) {
      return rank;
    }
  }
  return std::nullopt;
}

}  // namespace profctl::trace::chrome

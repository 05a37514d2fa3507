#include "convert/import/chrome/preamble.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "convert/import/chrome/json_object.h"
#include "convert/import/chrome/numbers.h"

namespace profctl::trace::chrome {
namespace {

// A worker's description must fit one record of the capture file.
constexpr size_t kMaxGroups = 256;
constexpr size_t kMaxGroupRanks = 100'000;
constexpr size_t kMaxPreambleTextBytes = 256;

void ReadGroups(std::string_view configs, Preamble& preamble) {
  JsonObject config;
  size_t room = kMaxGroupRanks;
  preamble.groups.clear();
  for (const std::string_view text : SplitArray(configs)) {
    if (!config.Parse(text)) continue;
    std::vector<int32_t> ranks;
    for (const std::string_view rank : SplitArray(TextOf(config.members(), "ranks"))) {
      if (const std::optional<int32_t> number = ParseRank(rank)) ranks.push_back(*number);
    }
    if (ranks.empty()) continue;
    if (std::ssize(ranks) < preamble.world_size.value_or(0)) preamble.has_subgroups = true;
    if (ranks.size() > room || preamble.groups.size() == kMaxGroups) continue;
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
  const std::string lower = absl::AsciiStrToLower(name);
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

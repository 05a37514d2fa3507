#include "client/cli/loss_groups.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "rpc/address.h"

namespace profctl::cli {
namespace {

constexpr size_t kMaxLines = 10;
constexpr size_t kMaxNamed = 4;

struct Group {
  std::string_view first;
  std::vector<std::string_view> others;
};

// Returns the message without what differs from one worker to the next: its host, and numbers.
std::string Cause(std::string_view worker, std::string_view message) {
  const absl::StatusOr<rpc::Address> address = rpc::ParseAddress(worker);
  std::string cause;
  for (const std::string_view word : absl::StrSplit(message, absl::ByAnyChar(" ,;()"))) {
    if (address.ok() && word == address->host) continue;
    if (std::ranges::none_of(word, absl::ascii_isdigit)) cause += word;
  }
  return cause;
}

std::string Describe(const Group& group) {
  if (group.others.empty()) return std::string(group.first);
  const size_t named = std::min(group.others.size(), kMaxNamed);
  return absl::StrCat(group.first, ". Likewise ", FormatCount(group.others.size()),
                      " more: ", absl::StrJoin(std::span(group.others).first(named), ", "),
                      named < group.others.size() ? ", ..." : "");
}

}  // namespace

std::vector<std::string> GroupLosses(const std::vector<std::string>& losses) {
  if (losses.size() <= kMaxLines) return losses;
  std::vector<Group> groups;
  absl::flat_hash_map<std::string, size_t> by_cause;
  std::vector<std::string_view> general;
  size_t untold = 0;
  for (const std::string_view loss : losses) {
    const size_t colon = loss.find(": ");
    const std::string_view worker = loss.substr(0, colon);
    if (colon == std::string_view::npos ||
        absl::StrContains(absl::StripPrefix(worker, "rank "), ' ')) {
      general.push_back(loss);
      continue;
    }
    const auto [entry, added] =
        by_cause.try_emplace(Cause(worker, loss.substr(colon)), by_cause.size());
    if (entry->second >= kMaxLines) {
      ++untold;
    } else if (added) {
      groups.push_back({loss});
    } else {
      groups[entry->second].others.push_back(worker);
    }
  }
  std::vector<std::string> lines;
  lines.reserve(groups.size() + 1 + general.size());
  for (const Group& group : groups) lines.push_back(Describe(group));
  if (untold > 0) {
    lines.push_back(absl::StrCat("and ", FormatCount(untold),
                                 " more with other causes; --json lists them all"));
  }
  lines.insert(lines.end(), general.begin(), general.end());
  return lines;
}

}  // namespace profctl::cli

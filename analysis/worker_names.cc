#include "analysis/worker_names.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl::analysis {

std::string NameRanks(std::vector<RankOrAddress> workers) {
  constexpr size_t kMaxParts = 5;
  constexpr size_t kLeastInRange = 4;
  // Unsigned, so that unknown ranks come last.
  std::ranges::stable_sort(
      workers, {}, [](const RankOrAddress& each) { return static_cast<uint32_t>(each.rank); });
  std::vector<std::string> parts;
  size_t named = 0;
  while (named < workers.size()) {
    const auto& [rank, address] = workers[named];
    size_t run = 1;
    while (rank >= 0 && named + run < workers.size() &&
           std::cmp_equal(workers[named + run].rank, rank + run)) {
      ++run;
    }
    if (run < kLeastInRange) run = 1;
    if (parts.size() + 1 == kMaxParts && named + run < workers.size()) {
      parts.push_back(absl::StrCat(workers.size() - named, " more"));
      break;
    }
    parts.push_back(rank < 0 ? std::string(address) : absl::StrCat(rank));
    named += run;
    if (run > 1) absl::StrAppend(&parts.back(), "-", workers[named - 1].rank);
  }
  std::string text;
  if (!workers.empty() && workers[0].rank >= 0) text = workers.size() == 1 ? "rank " : "ranks ";
  for (size_t i = 0; i < parts.size(); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : (i + 1 == parts.size() ? " and " : ", "), parts[i]);
  }
  return text;
}

std::string NameWorkers(const trace::CaptureInfo& info, std::span<const size_t> workers) {
  std::vector<RankOrAddress> names;
  names.reserve(workers.size());
  for (const size_t i : workers) names.push_back({info.workers[i].rank, info.workers[i].address});
  return NameRanks(std::move(names));
}

}  // namespace profctl::analysis

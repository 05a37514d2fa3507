#include "client/discovery/rank_choice.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace profctl::client {
namespace {

std::string Spell(std::span<const trace::RankRange> ranges) {
  constexpr size_t kMaxNamed = 8;
  std::string text;
  for (const trace::RankRange& range : ranges.first(std::min(ranges.size(), kMaxNamed))) {
    absl::StrAppend(&text, text.empty() ? "" : ",", range.first);
    if (range.last > range.first) absl::StrAppend(&text, "-", range.last);
  }
  return ranges.size() > kMaxNamed ? text + ",..." : text;
}

}  // namespace

bool RankChoice::Add(int32_t rank, int32_t world_size) {
  if (rank < 0) return false;
  found_.insert(rank);
  if (rank < world_size) world_size_ = std::max(world_size_, world_size);
  const auto range = std::ranges::lower_bound(chosen_, rank, {}, &trace::RankRange::last);
  const bool chosen = range != chosen_.end() && range->Has(rank);
  any_found_ = any_found_ || chosen;
  return chosen;
}

std::vector<trace::RankRange> RankChoice::Missing() const {
  std::vector<trace::RankRange> missing;
  for (const trace::RankRange& range : chosen_) {
    const int32_t last =
        range.first < world_size_ ? std::min(range.last, world_size_ - 1) : range.last;
    int64_t next = range.first;
    for (auto rank = found_.lower_bound(range.first); rank != found_.end() && *rank <= last;
         ++rank) {
      if (*rank > next) missing.push_back({static_cast<int32_t>(next), *rank - 1});
      next = int64_t{*rank} + 1;
    }
    if (next <= last) missing.push_back({static_cast<int32_t>(next), last});
  }
  return missing;
}

bool RankChoice::AllFound() const { return Missing().empty(); }

std::vector<trace::RankRange> RankChoice::Unknown() const {
  std::vector<trace::RankRange> unknown = Missing();
  std::erase_if(unknown, [this](const auto& range) { return range.first < world_size_; });
  return unknown;
}

std::string RankChoice::DescribeMissing(std::span<const trace::RankRange> missing) const {
  std::vector<trace::RankRange> runs;
  for (const int32_t rank : found_) {
    if (runs.empty() || runs.back().last != rank - 1) runs.push_back({rank, rank});
    runs.back().last = rank;
  }
  return absl::StrCat("has rank ", Spell(missing), " of --ranks; ",
                      runs.empty() ? "none has a rank at all" : "found ranks ", Spell(runs));
}

}  // namespace profctl::client

#include "trace/model/rank_list.h"

namespace profctl::trace {
namespace {

// It wraps around, since a file may hold any numbers.
int32_t RankAt(const RankList::Range& range, uint32_t index) {
  return static_cast<int32_t>(range.first + (index * range.stride));
}

}  // namespace

void RankList::Add(int32_t rank) {
  if (!ranges_.empty()) {
    Range& last = ranges_.back();
    if (last.count == 1)
      last.stride = static_cast<int32_t>(static_cast<uint32_t>(rank) - last.first);
    if (RankAt(last, last.count) == rank) {
      ++last.count;
      ++size_;
      return;
    }
  }
  Add({rank, 0, 1});
}

void RankList::Add(const Range& range) {
  if (range.count > 0) ranges_.push_back(range);
  size_ += range.count;
}

std::vector<int32_t> RankList::Expand() const {
  std::vector<int32_t> ranks;
  ranks.reserve(size_);
  for (const Range& range : ranges_) {
    for (uint32_t i = 0; i < range.count; ++i) ranks.push_back(RankAt(range, i));
  }
  return ranks;
}

}  // namespace profctl::trace

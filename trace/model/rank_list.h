// The members of a group, in order. Real groups are evenly spaced, and so take a few bytes however
// large they are.

#ifndef PROFCTL_TRACE_MODEL_RANK_LIST_H_
#define PROFCTL_TRACE_MODEL_RANK_LIST_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace profctl::trace {

class RankList {
 public:
  struct Range {
    int32_t first;
    int32_t stride;
    uint32_t count;
  };

  RankList() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for such a list.
  RankList(const std::vector<int32_t>& ranks) {
    for (const int32_t rank : ranks) Add(rank);
  }
  RankList(std::initializer_list<int32_t> ranks) : RankList(std::vector(ranks)) {}

  void Add(int32_t rank);
  void Add(const Range& range);

  size_t size() const { return size_; }
  std::span<const Range> ranges() const { return ranges_; }
  std::vector<int32_t> Expand() const;

 private:
  std::vector<Range> ranges_;
  size_t size_ = 0;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_RANK_LIST_H_

// Compares the ranks that --ranks chose with the workers that answered.

#ifndef PROFCTL_CLIENT_DISCOVERY_RANK_CHOICE_H_
#define PROFCTL_CLIENT_DISCOVERY_RANK_CHOICE_H_

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "trace/model/capture_info.h"

namespace profctl::client {

class RankChoice {
 public:
  // The ranges are in order, do not overlap, and must outlive it.
  explicit RankChoice(std::span<const trace::RankRange> chosen) : chosen_(chosen) {}

  // Returns whether the worker is chosen. Either number is negative where it is unknown.
  bool Add(int32_t rank, int32_t world_size);

  bool any_found() const { return any_found_; }
  // A range may reach past the world size.
  bool AllFound() const;
  // The chosen ranks that were not found, and are not below the world size either.
  std::vector<trace::RankRange> Unknown() const;

  // Returns text such as "has rank 7,9-11 of --ranks; found ranks 0-3".
  std::string DescribeMissing(std::span<const trace::RankRange> missing) const;

 private:
  // The chosen ranks that were not found. A range that begins below the world size ends there.
  std::vector<trace::RankRange> Missing() const;

  std::span<const trace::RankRange> chosen_;
  std::set<int32_t> found_;
  int32_t world_size_ = 0;
  bool any_found_ = false;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_RANK_CHOICE_H_

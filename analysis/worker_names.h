// Names many workers in few words.

#ifndef PROFCTL_ANALYSIS_WORKER_NAMES_H_
#define PROFCTL_ANALYSIS_WORKER_NAMES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/capture_info.h"

namespace profctl::analysis {

struct RankOrAddress {
  int32_t rank = -1;
  std::string_view address;  // Used where the rank is unknown.
};

// "rank 2", "ranks 0, 1 and 3", "ranks 0-511 and 513-1023", or "ranks 0, 2, 4, 6 and 508 more".
std::string NameRanks(std::vector<RankOrAddress> workers);

// Like NameRanks, for indices into info.workers.
std::string NameWorkers(const trace::CaptureInfo& info, std::span<const size_t> workers);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_WORKER_NAMES_H_

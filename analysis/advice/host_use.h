// What a host's own time was spent on, where its spans say. Each moment has one use, so that no two
// pieces of advice cut the same time: a collection inside a loader counts as a collection.

#ifndef PROFCTL_ANALYSIS_ADVICE_HOST_USE_H_
#define PROFCTL_ANALYSIS_ADVICE_HOST_USE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "analysis/model/intervals.h"
#include "analysis/model/job_model.h"

namespace profctl::analysis {

// The first that applies counts.
enum class Use : uint8_t { kCollection, kCheckpoint, kData, kPreempted, kOther };

class HostUse {
 public:
  HostUse(const JobModel& model, size_t row);

  // How much of a piece of the host's work has that use.
  int64_t In(const Piece& piece, Use use) const;
  // The samples in that part of it.
  std::vector<WallSample> Samples(const Piece& piece, Use use) const;

 private:
  int64_t Within(int64_t from_ns, int64_t to_ns, Use use) const;

  const JobModel& model_;
  const size_t row_;
  std::array<Intervals, static_cast<size_t>(Use::kOther)> up_to_;  // Each includes those before it.
};

// One for each row.
std::vector<HostUse> UsesOfHosts(const JobModel& model);

// The row's spans of a use other than kOther.
std::vector<NamedSpan> SpansOf(const JobModel& model, size_t row, Use use);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_ADVICE_HOST_USE_H_

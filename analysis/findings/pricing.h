// Prices suspects by replaying the job model without them, and keeps those that are worth telling.

#ifndef PROFCTL_ANALYSIS_FINDINGS_PRICING_H_
#define PROFCTL_ANALYSIS_FINDINGS_PRICING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/findings/search.h"

namespace profctl::analysis {

struct Priced {
  Finding finding;    // Without its sentence.
  int64_t excess_ns;  // The usual size of the delay itself.
};

struct Prices {
  std::vector<Priced> findings;
  // The dearest delay that has the size of a finding, but is of a kind that healthy jobs have too.
  std::optional<Priced> noise;
};

// Drops the suspects that are not worth explaining.
void DropCheap(const JobModel& model, std::vector<Suspect>& suspects);

// The most costly comes first.
Prices Price(const JobModel& model, std::vector<Suspect> suspects);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_PRICING_H_

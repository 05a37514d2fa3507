// Turns suspects into findings, by replaying the job without each.

#ifndef PROFCTL_ANALYSIS_VERDICT_PRICING_H_
#define PROFCTL_ANALYSIS_VERDICT_PRICING_H_

#include <cstdint>
#include <vector>

#include "analysis/verdict/schedule.h"
#include "analysis/verdict/suspect.h"

namespace profctl::analysis {

// Drops those that cost too little to be worth explaining.
void DropCheap(const Schedule& schedule, std::vector<Suspect>& suspects);

struct Priced {
  Finding finding;
  int64_t alone_ns;   // What it would cost if nothing else were slow.
  int64_t excess_ns;  // How much longer a typical slow step of a culprit is.
};

// For suspects that have been explained. Those with the same explanation become one. By cost.
std::vector<Priced> Price(const Schedule& schedule, std::vector<Suspect> suspects);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_VERDICT_PRICING_H_

// Puts standstills into words.

#ifndef PROFCTL_ANALYSIS_HANG_SENTENCES_H_
#define PROFCTL_ANALYSIS_HANG_SENTENCES_H_

#include <cstdint>
#include <string>

#include "analysis/hang/roster.h"
#include "analysis/hang/standstills.h"

namespace profctl::analysis {

// Without a full stop. `since_ns` is added to every time.
std::string DescribeStandstill(const Roster& roster, const Standstill& standstill,
                               int64_t since_ns);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_SENTENCES_H_

// Describes a stall in a sentence for the user.

#ifndef PROFCTL_ANALYSIS_HANG_STALL_TEXT_H_
#define PROFCTL_ANALYSIS_HANG_STALL_TEXT_H_

#include <cstdint>
#include <string>

#include "analysis/hang/membership.h"
#include "analysis/hang/stalls.h"

namespace profctl::analysis {

// The result has no full stop. `since_ns` is added to every duration.
std::string DescribeStall(const Membership& membership, const Stall& stall, int64_t since_ns);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_HANG_STALL_TEXT_H_

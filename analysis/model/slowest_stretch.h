// Chooses the part to model of a capture that is too long to model whole.

#ifndef PROFCTL_ANALYSIS_MODEL_SLOWEST_STRETCH_H_
#define PROFCTL_ANALYSIS_MODEL_SLOWEST_STRETCH_H_

#include <cstdint>
#include <optional>

#include "analysis/model/records.h"

namespace profctl::analysis {

// The records were full at `until_ns`. Returns the start of the stretch in which about as many
// steps took the longest, or of a snapshot's last such stretch. Returns nothing if the beginning is
// as slow as any.
std::optional<int64_t> FindStretch(const Records& records, int64_t until_ns);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_SLOWEST_STRETCH_H_

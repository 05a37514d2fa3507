// What a broken or hostile worker sends in place of an agent's replies. Not thread-safe.

#ifndef PROFCTL_TESTS_E2E_SCALE_HOSTILE_H_
#define PROFCTL_TESTS_E2E_SCALE_HOSTILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "profctl/v1/profiler.pb.h"
#include "trace/chunk/chunk_format.h"

namespace profctl::testing {

// A message on the wire: `bytes`, so many times over.
struct Reply {
  std::string bytes;
  int repeats = 1;
};

// Each takes what an agent would send. Any other name than those in hostile.cc changes nothing.
Reply SpoilStatus(std::string_view fault, v1::StatusResponse response);
Reply SpoilClock(std::string_view fault, int64_t clock_ns, uint64_t ping);
Reply SpoilResponse(std::string_view fault, v1::ProfileResponse response);

// The next of the replies that follow the start at full speed and without end, for a fault that
// does that.
std::optional<Reply> Flood(std::string_view fault, const trace::ChunkHeader& header);

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_E2E_SCALE_HOSTILE_H_

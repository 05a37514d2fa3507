// Puts imported workers on one clock: by their wall clocks, and then by the collectives that they
// share. docs/concepts/clocks.md explains the error.

#ifndef PROFCTL_CONVERT_IMPORT_ALIGNMENT_H_
#define PROFCTL_CONVERT_IMPORT_ALIGNMENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "convert/import/common/sink.h"
#include "convert/import/numbering.h"
#include "trace/clock/clock_model.h"
#include "trace/model/capture_info.h"

namespace profctl::trace {

struct Placement {
  std::vector<Ping> pings;
  std::optional<AlignedBy> by;  // Absent if the worker keeps the alignment that its file had.
  std::string note;
};

struct Alignment {
  int64_t zero_wall_ns = 0;           // When the common clock read zero.
  std::vector<Placement> placements;  // In the order of `kept`.
};

// `kept` has indices into the sink's workers, and is not empty. Collectives can be compared only by
// their final numbers, so this also settles `numbering`, with `step_span` as its steps if given.
absl::StatusOr<Alignment> Align(ImportSink& sink, const std::vector<uint32_t>& kept,
                                const std::optional<std::string>& step_span, Numbering& numbering);

// Writes pings, in as many records as they need.
void WriteAllPings(uint32_t worker, const std::vector<Ping>& pings, CaptureWriter& writer);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_ALIGNMENT_H_

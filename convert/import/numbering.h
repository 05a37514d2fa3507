// Settles what an import's steps are, gives the same iteration the same number on every worker, and
// writes that into the workers' chunks.
//
//   Numbering numbering;
//   numbering.Settle(step_span, /*match=*/true, sink, kept, std::move(reader));
//   if (numbering.Changes(worker)) chunk = numbering.Rewrite(worker, chunk);
//
// Workers are indices into the sink's. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_NUMBERING_H_
#define PROFCTL_CONVERT_IMPORT_NUMBERING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "convert/import/common/chunk_editor.h"
#include "convert/import/common/collective_bounds.h"
#include "convert/import/common/iterations.h"
#include "convert/import/common/sink.h"
#include "convert/import/step_matching.h"
#include "trace/file/capture_reader.h"
#include "trace/steps/step_span.h"

namespace profctl::trace {

class Numbering {
 public:
  // Returns each worker's parts in collectives, with their final numbers, on the reader's timeline.
  // `reader` reads the sink's scratch capture, in which the wall clocks place the workers. Steps
  // are matched, and the parts read, only if `match` is set.
  absl::StatusOr<std::vector<std::vector<CollectiveTime>>> Settle(
      const std::optional<std::string>& step_span, bool match, const ImportSink& sink,
      const std::vector<uint32_t>& kept, CaptureReader reader);

  // Says what the steps are. Empty if the traces mark them.
  const std::string& note() const { return note_; }
  // Says how a worker's step numbers were changed. Empty if they were not.
  std::string NoteOn(uint32_t worker) const;

  bool Changes(uint32_t worker) const { return worker < changed_.size() && changed_[worker]; }
  absl::StatusOr<std::string> Rewrite(uint32_t worker, std::string_view chunk);

 private:
  absl::Status ChooseSpan(const std::optional<std::string>& step_span, const ImportSink& sink,
                          const Selection& selection);
  void Match(const ImportSink& sink, const std::vector<uint32_t>& kept,
             const std::vector<std::vector<CollectiveTime>>& timings);

  std::optional<StepSpan> span_;
  std::string note_;
  // These have an entry for each of the sink's workers.
  std::vector<Iterations> iterations_;
  std::vector<StepShift> shifts_;
  std::vector<bool> changed_;
  // This has the timeline on which `span_` knows the steps.
  std::optional<CaptureReader> reader_;
  ChunkEditor editor_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_NUMBERING_H_

// Finds the collectives in a PyTorch trace. Each has up to three spans there: the operator that
// asks for it ("c10d::allreduce_"), a record of its parameters ("record_param_comms"), and the
// backend's range ("gloo:all_reduce"). The range becomes the collective, or with none the record.
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_COLLECTIVES_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_COLLECTIVES_H_

#include <string>

#include "absl/status/status.h"
#include "convert/import/chrome/import_stats.h"
#include "convert/import/chrome/preamble.h"
#include "convert/import/chrome/processes.h"
#include "convert/import/common/chunk_builder.h"

namespace profctl::trace::chrome {

class Collectives {
 public:
  explicit Collectives(std::string folder);

  // Sees every span, after ChunkBuilder::Admit. Returns true if it keeps this one until Finish.
  bool Take(const LooseEvent& span);

  // Call this once, after the workers are made.
  absl::Status Finish(const Preamble& preamble, Processes& processes, ChunkBuilder& builder,
                      ImportStats& stats);

 private:
  EventSorter sorter_;
};

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_COLLECTIVES_H_

// Joins events that begin and end spans, in whatever order they come, in bounded memory.
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_EDGE_PAIRS_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_EDGE_PAIRS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "convert/import/chrome/import_stats.h"
#include "convert/import/common/event_sorter.h"

namespace profctl::trace::chrome {

struct Edge {
  // Spans of one scope nest. A scope is a thread's track, or stands for an asynchronous id.
  uint64_t scope = 0;
  uint64_t name = 0;  // A hash of the name as it was written, or 0 with none.
  bool on_thread = false;
  bool begins = false;
};

class EdgePairs {
 public:
  explicit EdgePairs(std::string folder);

  // The event has the edge's time as its start, and has been through ChunkBuilder::Admit.
  void Add(const Edge& edge, LooseEvent event);

  // Call this once. A span that never ends is marked as cut, and lasts until `last_ns` of its
  // track.
  absl::Status Finish(absl::FunctionRef<int64_t(uint32_t track)> last_ns,
                      absl::FunctionRef<void(const LooseEvent&)> emit, ImportStats& stats);

 private:
  class Matching;

  // The order of a thread's edges in the file, which breaks ties between those with the same time.
  struct Layout {
    uint64_t edges = 0;
    int64_t last_ns = 0;
    bool in_time_order = true;
    bool in_pairs = true;  // Each end comes directly after its beginning.
  };

  EventSorter sorter_;
  std::vector<Layout> threads_;
  std::string payload_;
};

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_EDGE_PAIRS_H_

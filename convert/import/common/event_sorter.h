// Sorts any number of events by their starts in bounded memory, through a file that has no name.
// Of those that start together, the longer comes first, then the lower depth_hint, and then
// the one that was added first. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_EVENT_SORTER_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_EVENT_SORTER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/scratch_file.h"
#include "trace/model/event.h"

namespace profctl::trace {

// An event that is not yet in order. An instant ends where it starts.
struct LooseEvent {
  uint32_t track = 0;
  Name name;
  Args args;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  bool cut_end = false;     // It never ended.
  uint32_t depth_hint = 0;  // Of two spans with the same times, the lower is the outer.
};

class EventSorter {
 public:
  // The file goes in `folder`, and is made only if the events take more than `memory_bytes`.
  EventSorter(std::string folder, size_t memory_bytes);

  // Copies the event, whose name and arguments are each under 64 KiB.
  void Add(const LooseEvent& event);

  // Call this once. An event's views are valid only while it is visited.
  absl::Status Visit(absl::FunctionRef<void(const LooseEvent&)> visit);

 private:
  struct Run {
    uint64_t from = 0;
    uint64_t to = 0;
  };

  void Sort();
  void Spill();
  absl::Status Merge(absl::FunctionRef<void(const LooseEvent&)> visit);
  absl::Status Failure() const;

  const std::string folder_;
  const size_t memory_bytes_;
  std::string records_;
  std::vector<uint32_t> offsets_;
  ScratchFile file_;
  std::vector<Run> runs_;
  absl::Status status_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_EVENT_SORTER_H_

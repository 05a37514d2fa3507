// Gives each of a trace's events its kind, track and arguments, and writes them all to a sink.
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_EVENTS_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_EVENTS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "convert/import/chrome/collectives.h"
#include "convert/import/chrome/edge_pairs.h"
#include "convert/import/chrome/import_stats.h"
#include "convert/import/chrome/json_object.h"
#include "convert/import/chrome/preamble.h"
#include "convert/import/chrome/processes.h"
#include "convert/import/common/chunk_builder.h"

namespace profctl::trace::chrome {

class Events {
 public:
  // Scratch files go in `folder`.
  Events(const std::string& folder, ImportStats& stats);

  // Takes one element of the array. Fails at a limit, with a message that can follow the file's
  // name.
  absl::Status Add(std::string_view json);

  // Counts the elements that had a phase, whether or not they were kept.
  uint64_t recognised() const { return recognised_; }

  // Call this once, after the last Add. It tells `preamble` if the events are Kineto's.
  absl::StatusOr<std::vector<TraceWorker>> Resolve(Preamble& preamble, std::string_view file_name);

  // Call these after Resolve. The sink's workers are numbered from `first_worker`.
  uint32_t categories() const { return categories_; }
  // If profctl exported this file, the losses of the capture that it came from.
  const std::vector<std::string>& losses() const { return losses_; }
  absl::Status Write(const Preamble& preamble, uint32_t first_worker, ImportSink& sink);

 private:
  // An event's members, as they were written. One that is absent is empty.
  struct Fields {
    std::string_view phase, name, category, pid, tid, ts, dur, id, id2;
    std::span<const Member> args;
    std::string_view json;  // The whole event.
  };

  // Keeps an event until Resolve, if there is room.
  bool Hold(std::string_view json, std::vector<std::string>& list);
  void Convert(const Fields& fields);
  void AddMetadata(const Fields& fields);
  void AddComplete(const Fields& fields, LooseEvent event);
  void AddEdge(const Fields& fields, LooseEvent event);
  void AddInstant(const Fields& fields, LooseEvent event);
  void AddCounters(const Fields& fields, LooseEvent event);
  // Sets the kind, the name, the track and the arguments. Returns whether profctl exported it.
  bool Describe(const Fields& fields, LooseEvent& span);
  bool Admit(LooseEvent& event);
  void AddPaired(LooseEvent span);
  absl::Status CompleteAllocations();

  ImportStats& stats_;
  JsonObject object_;
  Processes processes_;
  ChunkBuilder builder_;
  EdgePairs edges_;
  Collectives collectives_;
  // Allocations that need those before them: profctl's export has only the bytes in use, and an
  // early Kineto only the change.
  EventSorter usage_;
  std::vector<std::string> losses_;
  // Instants that are losses if profctl wrote the file, which only its end tells.
  std::vector<std::string> held_;
  std::vector<std::string> at_zero_;  // GPU work whose start is not positive.
  size_t held_bytes_ = 0;
  std::optional<int64_t> earliest_ns_;
  bool resolving_ = false;
  uint64_t elements_ = 0;
  uint64_t recognised_ = 0;
  uint32_t categories_ = 0;
  bool is_kineto_ = false;
  bool whole_micros_ = true;
  // These belong to the current event.
  uint32_t process_ = 0;
  std::string name_;
  std::string args_;
};

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_EVENTS_H_

// The processes and threads that a timeline viewer shows, and the order of the records on each.
//
// Workers on different hosts or in containers share pids and tids, and viewers would mix them up,
// so each worker and track gets a number that no other has.
//
// Viewers sort records by time and break ties by their order in the file, where a span must come
// before what is inside it. Readers deliver it after. So an event that starts with its parent is
// held back until the parent has been written.
//
//   TimelineTracks tracks(reader.info().workers.size());
//   tracks.StartBatch(batch);
//   TimelineTrack& track = tracks.Find(event, describe);
//   track.Add(event, begin, end, write);
//   tracks.Flush(write);
//
// Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_TIMELINE_TRACKS_H_
#define PROFCTL_CONVERT_EXPORT_TIMELINE_TRACKS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trace/model/event.h"

namespace profctl::trace {

// Takes any number of whole records.
using WriteRecords = absl::FunctionRef<void(std::string_view records)>;

// Viewers reserve pid 0.
constexpr uint64_t TimelinePid(size_t worker) { return worker + 1; }

class TimelineTrack {
 public:
  explicit TimelineTrack(uint64_t tid) : tid_(tid) {}

  uint64_t tid() const { return tid_; }

  // Takes the track's events in the reader's order, each as the record at its start and the one at
  // its end, which may be empty. If the event starts with its parent, they may be written later.
  void Add(const Event& event, std::string_view begin, std::string_view end, WriteRecords write) {
    if (IsTied(event)) [[unlikely]] {
      AddTied(event, begin, end, write);
    } else {
      write(begin);
      write(end);
    }
  }

  // If this is false, Add only writes both records, and the caller may do that itself.
  bool IsTied(const Event& event) const { return event.starts_with_parent || HoldsInside(event); }

  // Where a stretch off the CPU starts, given its event, which is its end. Stretches are cut so
  // that none starts before `from_ns` or overlaps the last. An estimate has no place in time.
  std::optional<int64_t> StartOffCpu(const Event& event, int64_t from_ns);
  bool was_off_cpu() const { return off_cpu_end_ns_.has_value(); }

  // Writes what waits for a parent that never came, because it was lost.
  void Flush(WriteRecords write);

 private:
  // The records that an event and those inside it have at its start.
  struct Held {
    uint16_t depth;
    bool ended;  // The event has no length, so its end is among the records.
    std::string records;
  };

  bool HoldsInside(const Event& event) const {
    return !held_.empty() && held_.back().depth > event.depth;
  }
  void AddTied(const Event& event, std::string_view begin, std::string_view end,
               WriteRecords write);
  void Shed(WriteRecords write);

  uint64_t tid_;
  std::vector<Held> held_;  // Depths never decrease.
  size_t held_bytes_ = 0;
  std::optional<int64_t> off_cpu_end_ns_;
};

class TimelineTracks {
 public:
  explicit TimelineTracks(size_t workers) : next_tid_(TimelinePid(workers)) {}

  // `batch` stays valid until the next call.
  void StartBatch(const EventBatch& batch);

  // The track of one of the batch's events. Calls `describe` the first time that it is seen.
  TimelineTrack& Find(const Event& event,
                      absl::FunctionRef<void(const Track& track, uint64_t tid)> describe) {
    TimelineTrack*& found = batch_tracks_[event.track];
    if (found == nullptr) found = &FindOrAdd(batch_->tracks[event.track], describe);
    return *found;
  }

  // Find must have seen the track.
  uint64_t TidOf(size_t worker, uint64_t track) const { return tracks_.at({worker, track}).tid(); }

  // Call this after the last batch.
  void Flush(WriteRecords write);

 private:
  TimelineTrack& FindOrAdd(const Track& track,
                           absl::FunctionRef<void(const Track& track, uint64_t tid)> describe);

  // Tids start above every pid, since a thread whose tid is a pid is taken for that process's main
  // thread.
  uint64_t next_tid_;
  std::map<std::pair<size_t, uint64_t>, TimelineTrack> tracks_;  // By worker and track id.
  const EventBatch* batch_ = nullptr;
  std::vector<TimelineTrack*> batch_tracks_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_TIMELINE_TRACKS_H_

// Reads a capture file as a stream, on one timeline. Every converter and analysis starts here.
//
//   absl::StatusOr<CaptureReader> reader = CaptureReader::Open(path);
//   reader->Read({}, [](const EventBatch& batch) { ...; return absl::OkStatus(); });
//
// A cut or corrupt file reads up to the damage, and info().damage says so. Memory does not grow
// with the number of events. Not thread-safe.

#ifndef PROFCTL_TRACE_FILE_CAPTURE_READER_H_
#define PROFCTL_TRACE_FILE_CAPTURE_READER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "trace/chunk/chunk_format.h"
#include "trace/clock/clock_model.h"
#include "trace/file/record_file.h"
#include "trace/model/capture_info.h"
#include "trace/model/event.h"

namespace profctl::trace {

// A slice of a capture. The default is all of it.
struct Selection {
  std::vector<size_t> workers;  // Indices into CaptureInfo::workers. Empty means all.
  int64_t from_ns = 0;          // On the capture's timeline. Spans that cross an edge are cut.
  int64_t to_ns = kMaxTimeNs;

  // If set, a chunk is decoded only where this accepts its worker and the stretch of the timeline
  // in which its events ended. That is quick, but spans which end in the other chunks are missing.
  std::function<bool(size_t worker, int64_t from_ns, int64_t to_ns)> wants_chunk;

  // Events that are not in the file. They are read as they are, after the others.
  std::vector<EventBatch> added;

  bool Includes(size_t worker) const;
};

// Where the first worker's window begins: 0, unless CaptureReader::StartAt has moved them all.
int64_t EarliestStartNs(const CaptureInfo& info);

class CaptureReader {
 public:
  static absl::StatusOr<CaptureReader> Open(const std::string& path);

  const CaptureInfo& info() const { return info_; }

  // Moves the start of a worker's window later, in info() and for every Read from now on.
  void StartAt(size_t worker, int64_t ns);

  // From now on every batch passes through `edit` before it is visited. Null ends that.
  void EditBatches(std::function<void(EventBatch&)> edit) { edit_ = std::move(edit); }

  // Where a time of a worker's own clock is on the timeline.
  int64_t OnTimeline(size_t worker, int64_t ns) const {
    return clocks_[worker].Correct(ns) - origin_ns_;
  }

  // Calls `visit` with each batch, the workers' interleaved, and stops at the first error that it
  // returns. Reading again gives the same batches.
  absl::Status Read(const Selection& selection,
                    absl::FunctionRef<absl::Status(const EventBatch&)> visit);

 private:
  class Scan;

  CaptureReader(std::string path, RecordReader records);

  std::string path_;
  RecordReader records_;
  uint64_t end_offset_ = 0;  // Of the records that Open found good.
  CaptureInfo info_;
  int64_t origin_ns_ = 0;  // The timeline's zero on the coordinator's clock.
  std::vector<ClockModel> clocks_;
  std::function<void(EventBatch&)> edit_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_FILE_CAPTURE_READER_H_

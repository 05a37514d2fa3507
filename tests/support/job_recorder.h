// Writes a simulated job's events as its agents and the coordinator would: on each worker's own
// clock, in chunks of about 100 ms that take turns, with pings. Memory holds about one step.

#ifndef PROFCTL_TESTS_SUPPORT_JOB_RECORDER_H_
#define PROFCTL_TESTS_SUPPORT_JOB_RECORDER_H_

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tests/support/job_plan.h"
#include "tests/support/job_spec.h"
#include "trace/chunk/chunk_encoder.h"
#include "trace/file/capture_writer.h"

namespace profctl::testing {

enum TrackIndex : uint8_t { kThread, kStepLane, kCollectiveLane, kTrackCount };

// Something that happened on a track, at a true time.
struct Mark {
  enum class Type : uint8_t { kBegin, kEnd, kInstant, kAnnotation, kFill };

  Type type = Type::kBegin;
  int64_t ns = 0;
  trace::Name name;  // Its text outlives the recorder.
  std::string args;
  int fillers = 0;
};

class JobRecorder {
 public:
  JobRecorder(const JobSpec& spec, const JobPlan& plan, trace::CaptureWriter writer);

  // In time order on each track.
  void Add(int rank, TrackIndex track, Mark mark);
  void CountDropped(int rank) { ++workers_[rank].dropped; }

  // Writes the chunks that are due. No mark to come is earlier than `ns`.
  void Advance(int64_t ns);

  absl::Status Finish(int64_t from_ns, int64_t to_ns);

  uint64_t spans() const { return spans_; }

 private:
  struct TrackState {
    std::deque<Mark> pending;
    std::vector<Mark> open;
  };
  struct Worker {
    int64_t offset_ns = 0;
    int64_t sealed_ns = 0;
    uint64_t sequence = 0;
    uint64_t dropped = 0;
    std::array<TrackState, kTrackCount> tracks;
  };

  void WritePing(int rank, int64_t ns);
  void WriteChunks(int rank, int64_t until_ns);
  // Returns how far it came, which is less than `until_ns` if the chunk is full.
  int64_t Encode(Worker& worker, TrackIndex index, int64_t until_ns);
  void EncodeFillers(Mark& mark, int64_t offset_ns, int64_t until_ns);

  const JobSpec& spec_;
  trace::CaptureWriter writer_;
  trace::ChunkEncoder encoder_;
  std::vector<Worker> workers_;
  int64_t rounds_ = 0;  // Of chunks.
  uint64_t spans_ = 0;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_SUPPORT_JOB_RECORDER_H_

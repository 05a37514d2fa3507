// One file's worth of a profile: any number of runs, each a consumer of the recorder, whose events
// go to the file and to the totals.
//
//   absl::StatusOr<std::unique_ptr<Recording>> recording = Recording::Create(...);
//   (*recording)->Run();
//   (*recording)->Advance();  // Now and then.
//   (*recording)->Stop();
//   (*recording)->Dump();
//
// A failure stops it for good, and leaves the file readable. Only a run that could not start may be
// tried again. It holds the file open, so only one thread may use it.

#ifndef PROFCTL_AGENT_PROFILE_RECORDING_H_
#define PROFCTL_AGENT_PROFILE_RECORDING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/consumers/recorder.h"
#include "agent/profile/chunk_filter.h"
#include "agent/profile/file_format.h"
#include "agent/profile/growing_file.h"
#include "agent/profile/totals.h"
#include "profctl/v1/capture_file.pb.h"
#include "profctl/v1/profile_config.pb.h"
#include "trace/chunk/chunk_decoder.h"

namespace profctl::profile {

class Recording {
 public:
  // Makes the file. `totals` may be null, and otherwise outlives the recording.
  static absl::StatusOr<std::unique_ptr<Recording>> Create(agent::Recorder& recorder,
                                                           const v1::ProfileConfig& config,
                                                           const std::string& path, Totals* totals);

  bool running() const { return consumer_ != nullptr; }
  const absl::Status& status() const { return status_; }

  // Each has taken effect on every thread when it returns. Run also ends a pause.
  void Run();
  void Stop();
  void SetPaused(bool paused);

  // Takes a turn's worth of what is queued, and writes if that is due. Returns whether to come back
  // at once.
  bool Advance();

  // Takes everything that was recorded before the call.
  void CatchUp();

  // Catches up and writes the file, with an ending that says that it is complete.
  void Dump();

  // Call this when an allocation has failed in any other function, which may have lost events.
  void FailForMemory() { Fail(no_memory_); }

  // One sentence for each thing that it lacks.
  std::vector<std::string> ListLosses();

 private:
  Recording(agent::Recorder& recorder, const v1::ProfileConfig& config, Totals* totals);

  int64_t NowNs() const { return recorder_.clock().NowNs(); }
  int64_t MarkEdge() const;
  void Fail(const absl::Status& error);
  void NoteSources();
  void Take(const trace::Chunk& chunk);
  void Add(const trace::Chunk& chunk);
  const v1::WorkerRecord& Describe(bool complete);
  void Write(bool complete);

  agent::Recorder& recorder_;
  agent::ConsumerOptions options_;
  const std::optional<int64_t> period_ns_;
  Totals* const totals_;
  const std::unique_ptr<FileFormat> format_;

  const absl::Status no_memory_ = agent::RecorderFailure();
  absl::Status status_;
  bool could_not_start_ = false;
  std::shared_ptr<agent::Consumer> consumer_;
  bool paused_ = false;
  ChunkFilter filter_;
  trace::ChunkDecoder decoder_;
  trace::DecodedChunk decoded_;
  std::optional<GrowingFile> file_;
  std::string unwritten_;
  int64_t written_ns_ = 0;
  int64_t taken_ns_ = 0;    // The time of the last chunk.
  trace::Dropped dropped_;  // The sum over the runs that have ended.
  v1::WorkerRecord worker_;
};

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_RECORDING_H_

// Where importers put what they read: a scratch capture, and what is known about each file and
// worker in it. Not thread-safe.
//
//   sink.BeginFile(path, header);
//   const uint32_t worker = sink.AddWorker(record);
//   sink.AddChunk(worker, chunk);

#ifndef PROFCTL_CONVERT_IMPORT_COMMON_SINK_H_
#define PROFCTL_CONVERT_IMPORT_COMMON_SINK_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "trace/clock/clock_model.h"
#include "trace/file/capture_writer.h"

namespace profctl::trace {

struct ImportedFile {
  std::string path;
  std::shared_ptr<v1::FileHeader> header;
  std::vector<std::string> losses;  // They make the result partial.
  bool interrupted = false;
  std::vector<std::string> notes;
  // Its tool writes a file for each rank and run, and does not say which process that was.
  bool is_one_of_a_series = false;
  // The same in all files of one process, where a file without a rank shows that. Otherwise empty.
  std::string process;
  bool is_own = false;  // profctl wrote it, so its spans and steps are what they say.
  // Its step numbers count from when its profiler started, which may differ from rank to rank.
  bool counts_own_steps = false;
};

struct ImportedWorker {
  // Its window, on its own clock.
  int64_t StartNs() const;
  int64_t EndNs() const;

  size_t file = 0;
  std::shared_ptr<v1::WorkerRecord> record;  // Merged, without its threads.
  std::vector<Ping> pings;                   // Against its file's clock.
  int64_t last_chunk_ns = 0;
};

class ImportSink {
 public:
  // Makes a file beside `output`, which lasts as long as the sink.
  static absl::StatusOr<std::unique_ptr<ImportSink>> Create(const std::string& output);
  ~ImportSink() { writer_.Discard(); }

  // Importers call these.

  // The header ties the file's clock to the wall clock. A worker with no pings is on the file's
  // clock. Workers of one file keep their places against each other, apart from those that are
  // marked ALIGNMENT_WALL_CLOCK.
  void BeginFile(const std::string& path, const v1::FileHeader& header);
  ImportedFile& file() { return files_.back(); }
  // Where scratch files can go.
  std::string folder() const;

  uint32_t AddWorker(const v1::WorkerRecord& record);
  void UpdateWorker(uint32_t worker, const v1::WorkerRecord& record);
  void AddPing(uint32_t worker, const Ping& ping);
  void AddChunk(uint32_t worker, std::string_view chunk);

  // These are for the steps that follow the importers.

  const std::vector<ImportedFile>& files() const { return files_; }
  const std::vector<ImportedWorker>& workers() const { return workers_; }
  // The scratch capture has no pings until they are written here, and no footer.
  CaptureWriter& scratch() { return writer_; }

 private:
  explicit ImportSink(CaptureWriter writer);

  CaptureWriter writer_;
  std::vector<ImportedFile> files_;
  std::vector<ImportedWorker> workers_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_COMMON_SINK_H_

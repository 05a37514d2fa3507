// Appends records to a capture file. Each reaches the file at once, so that whatever ends the
// writer leaves a file that reads up to the cut.
//
// The header comes first. Workers are numbered from 0, and each is introduced by a WorkerRecord,
// in that order, before anything else names it. After a failed write the later ones do nothing,
// and status() says why. Not thread-safe.

#ifndef PROFCTL_TRACE_FILE_CAPTURE_WRITER_H_
#define PROFCTL_TRACE_FILE_CAPTURE_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/output_file.h"
#include "trace/clock/clock_model.h"
#include "trace/file/record_file.h"

namespace profctl::v1 {
class FileFooter;
class FileHeader;
class WorkerRecord;
}  // namespace profctl::v1

namespace profctl::trace {

class CaptureWriter {
 public:
  // Fails now if the path cannot be written.
  static absl::StatusOr<CaptureWriter> Create(const std::string& path);

  void WriteHeader(const v1::FileHeader& header);
  void WriteWorker(uint32_t worker, const v1::WorkerRecord& record);
  void WritePings(uint32_t worker, std::span<const Ping> pings);
  void WriteChunk(uint32_t worker, std::string_view chunk);

  // Ends the file and puts it at its path.
  absl::Status Finish(const v1::FileFooter& footer);

  // Removes the file, and leaves any that it would have replaced.
  void Discard() { file_.Discard(); }

  const absl::Status& status() const { return status_; }
  uint64_t bytes_written() const { return bytes_written_; }
  const std::string& working_path() const { return file_.working_path(); }

 private:
  explicit CaptureWriter(OutputFile file);
  void Write(const Record& record);

  OutputFile file_;
  absl::Status status_;
  uint64_t bytes_written_ = 0;
  std::string buffer_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_FILE_CAPTURE_WRITER_H_

// Writes single-worker capture files. Each gets an unused name, and appears under it only once it
// is complete.
//
// After the constructor nothing allocates, as long as no record is larger than a chunk, so a signal
// handler can use it. One thread at a time writes; any thread may call activity().

#ifndef PROFCTL_AGENT_DUMP_DUMP_FILE_H_
#define PROFCTL_AGENT_DUMP_DUMP_FILE_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "trace/file/record_file.h"

namespace profctl::agent {

class DumpFile {
 public:
  static constexpr size_t kMaxRecordBytes = 1 << 20;
  static constexpr size_t kMaxStemBytes = 200;

  // `folder` is an absolute path.
  explicit DumpFile(std::string folder);

  // The file's name will be `stem`, `wall_ns` in seconds and a count.
  void Begin(std::string_view stem, int64_t wall_ns);
  void Add(trace::RecordType type, std::string_view payload);
  // Gives the file its name. After any failure it removes the file, and says so on standard error.
  void Finish();
  void Discard();

  // A counter that is incremented before and after each file operation, so it is odd during one.
  uint64_t activity() const { return activity_; }

 private:
  void Write(std::string_view bytes);
  void ReportFailure();

  const std::string folder_;
  const std::string preamble_ = trace::FilePreamble();
  std::string path_;
  std::string partial_path_;
  std::string buffer_;
  int fd_ = -1;
  int error_ = 0;
  std::atomic<uint64_t> activity_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_DUMP_DUMP_FILE_H_

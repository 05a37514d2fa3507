// The framing of a capture file: a magic number and a version, then checksummed records.
// docs/reference/protocol.md describes it. Not thread-safe.

#ifndef PROFCTL_TRACE_FILE_RECORD_FILE_H_
#define PROFCTL_TRACE_FILE_RECORD_FILE_H_

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace profctl::trace {

inline constexpr uint32_t kFormatVersion = 1;

enum class RecordType : uint8_t { kHeader = 1, kWorker = 2, kPings = 3, kChunk = 4, kFooter = 5 };

struct Record {
  RecordType type;
  uint32_t worker;  // 0 for the header and the footer.
  std::string_view payload;
};

// The bytes that open a file.
std::string FilePreamble();

void AppendRecord(std::string& out, const Record& record);

class RecordReader {
 public:
  // Fails if the file is not a capture file, or is of a version that this program cannot read.
  static absl::StatusOr<RecordReader> Open(const std::string& path);

  // The next record, valid until the next call. Nothing at the end of the file or at damage.
  std::optional<Record> Next();

  // What stopped Next, such as "is cut short". Empty at a clean end.
  const std::string& damage() const { return damage_; }

  // The end of the last good record.
  uint64_t offset() const { return offset_; }

  void Rewind();

 private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  explicit RecordReader(File file);
  bool Fill(size_t size, std::string& bytes);

  File file_;
  uint64_t offset_ = 0;
  std::string head_;
  std::string payload_;
  std::string damage_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_FILE_RECORD_FILE_H_

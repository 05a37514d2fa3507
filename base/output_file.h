// A file being written, which replaces an existing one only when it is whole.
//
//   absl::StatusOr<OutputFile> file = OutputFile::Create(path, OutputFile::Mode::kAllOrNothing);
//   file->Write(bytes);
//   file->Commit();
//
// Writes are not buffered. Errors name the path and the cause. Not thread-safe.

#ifndef PROFCTL_BASE_OUTPUT_FILE_H_
#define PROFCTL_BASE_OUTPUT_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace profctl {

class OutputFile {
 public:
  enum class Mode : uint8_t {
    // Without Commit, nothing is left. "-" is standard output, and a pipe or a device is written
    // in place.
    kAllOrNothing,
    // What was written stays at working_path() even if the process is killed. That is the path
    // itself where no file was there, and a name beside it otherwise. Takes regular files only.
    kKeepPartial,
  };

  static absl::StatusOr<OutputFile> Create(const std::string& path, Mode mode);

  OutputFile(OutputFile&& other) noexcept;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  absl::Status Write(std::string_view bytes);

  // Makes the bytes durable and puts them at the path.
  absl::Status Commit();

  // Removes what was written, in either mode.
  void Discard();

  // Where the bytes are now, with kKeepPartial.
  const std::string& working_path() const { return working_path_; }

 private:
  OutputFile(int fd, Mode mode, std::string path, std::string working_path);

  // Calls `create` with names beside the path until one is new. On failure, errno says why.
  bool TakePartialName(absl::FunctionRef<bool(const std::string&)> create);

  int fd_;
  int lock_fd_ = -1;  // Keeps a second capture from writing the same path.
  bool unnamed_ = false;
  size_t unsynced_bytes_ = 0;
  Mode mode_;
  std::string path_;
  std::string working_path_;
};

}  // namespace profctl

#endif  // PROFCTL_BASE_OUTPUT_FILE_H_

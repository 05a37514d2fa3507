// A file that is whole after every write: a body that grows, then an ending that each write
// replaces.
//
//   absl::StatusOr<GrowingFile> file = GrowingFile::Create(path, "[1", "]");
//   file->Append(",2", "]");
//
// It holds no descriptor between writes, so it is safe in a host that forks, or that closes
// descriptors which it does not know. Not thread-safe.

#ifndef PROFCTL_AGENT_PROFILE_GROWING_FILE_H_
#define PROFCTL_AGENT_PROFILE_GROWING_FILE_H_

#include <sys/types.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace profctl::profile {

class GrowingFile {
 public:
  // Fails unless Create could work. Leaves an existing file alone.
  static absl::Status Try(const std::string& path);

  // Replaces any file at `path`, which is absolute.
  static absl::StatusOr<GrowingFile> Create(const std::string& path, std::string_view body,
                                            std::string_view ending);

  // After a failure the file is as it was before, where the disk allows.
  absl::Status Append(std::string_view body, std::string_view ending);

 private:
  GrowingFile() = default;
  absl::Status AppendTo(int fd, const std::string& bytes) const;

  std::string path_;
  ino_t inode_ = 0;
  off_t body_bytes_ = 0;
  std::string ending_;
};

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_GROWING_FILE_H_

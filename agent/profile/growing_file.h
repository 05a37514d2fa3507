// A file that is whole after every write: a body that grows, then an ending that each write
// replaces.
//
//   absl::StatusOr<GrowingFile> file = GrowingFile::Create(path, "[1", "]");
//   file->Append(",2", "]");
//
// It keeps the file open, so it works on after setuid or chroot. Only one thread may use it, and
// that must be one of the agent's, whose descriptors the job can neither close nor inherit.

#ifndef PROFCTL_AGENT_PROFILE_GROWING_FILE_H_
#define PROFCTL_AGENT_PROFILE_GROWING_FILE_H_

#include <sys/stat.h>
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

  GrowingFile(GrowingFile&& other) noexcept;
  GrowingFile& operator=(GrowingFile&&) = delete;
  ~GrowingFile();

  // Fails if something else has written, renamed or removed the file, or made it read-only. After a
  // failure the file is as it was before, where the disk allows.
  absl::Status Append(std::string_view body, std::string_view ending);

 private:
  GrowingFile() = default;
  absl::Status CheckUnchanged() const;

  std::string path_;
  int fd_ = -1;
  int folder_fd_ = -1;
  std::string name_;  // In that folder, after following links.
  struct stat made_{};
  off_t body_bytes_ = 0;
  std::string ending_;
};

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_GROWING_FILE_H_

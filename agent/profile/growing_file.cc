#include "agent/profile/growing_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/output_file.h"
#include "base/status_macros.h"

namespace profctl::profile {
namespace {

absl::Status CannotWrite(const std::string& path, int error) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", path));
}

// A write past the limit on file size would kill the host with SIGXFSZ.
bool MayGrowTo(size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

// Makes `bytes` the end of the file. Returns 0 or an error number.
int WriteEnd(int fd, std::string_view bytes, off_t offset) {
  if (!MayGrowTo(offset + bytes.size())) return EFBIG;
  while (!bytes.empty()) {
    const ssize_t written = pwrite(fd, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno != EINTR) return errno;
    if (written < 0) continue;
    bytes.remove_prefix(written);
    offset += written;
  }
  return ftruncate(fd, offset) == 0 ? 0 : errno;
}

}  // namespace

absl::Status GrowingFile::Try(const std::string& path) {
  absl::StatusOr<OutputFile> file = OutputFile::Create(path, OutputFile::Mode::kKeepPartial);
  if (file.ok()) file->Discard();
  return file.status();
}

absl::StatusOr<GrowingFile> GrowingFile::Create(const std::string& path, std::string_view body,
                                                std::string_view ending) {
  ASSIGN_OR_RETURN(OutputFile first, OutputFile::Create(path, OutputFile::Mode::kKeepPartial));
  const std::string bytes = absl::StrCat(body, ending);
  absl::Status status = MayGrowTo(bytes.size()) ? first.Write(bytes) : CannotWrite(path, EFBIG);
  if (status.ok()) status = first.Commit();
  if (!status.ok()) {
    first.Discard();
    return status;
  }
  struct stat made{};
  if (stat(path.c_str(), &made) != 0) return CannotWrite(path, errno);
  GrowingFile file;
  file.path_ = path;
  file.inode_ = made.st_ino;
  file.body_bytes_ = static_cast<off_t>(body.size());
  file.ending_ = ending;
  return file;
}

absl::Status GrowingFile::Append(std::string_view body, std::string_view ending) {
  const std::string bytes = absl::StrCat(body, ending);
  // The open does not block, in case a pipe has taken the file's place.
  const int fd = open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return CannotWrite(path_, errno);
  absl::Status status = AppendTo(fd, bytes);
  // A network file system may report a full disk only here.
  if (close(fd) != 0 && status.ok()) status = CannotWrite(path_, errno);
  RETURN_IF_ERROR(status);
  body_bytes_ += static_cast<off_t>(body.size());
  ending_ = ending;
  return status;
}

absl::Status GrowingFile::AppendTo(int fd, const std::string& bytes) const {
  struct stat found{};
  if (fstat(fd, &found) != 0) return CannotWrite(path_, errno);
  if (found.st_ino != inode_ || found.st_size != body_bytes_ + static_cast<off_t>(ending_.size())) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_, " was changed by something else; give each process a filename of its own"));
  }
  const int error = WriteEnd(fd, bytes, body_bytes_);
  if (error == 0) return absl::OkStatus();
  std::ignore = WriteEnd(fd, ending_, body_bytes_);
  return CannotWrite(path_, error);
}

}  // namespace profctl::profile

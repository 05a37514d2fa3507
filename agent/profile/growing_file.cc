#include "agent/profile/growing_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <tuple>
#include <utility>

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
  if (ftruncate(fd, offset) != 0) return errno;
  // A network file system sends the bytes, and may report a full disk, only at a close.
  const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  return copy < 0 || close(copy) == 0 ? 0 : errno;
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
  const std::filesystem::path real = first.working_path();
  GrowingFile file;
  file.path_ = path;
  file.name_ = real.filename();
  file.body_bytes_ = static_cast<off_t>(body.size());
  file.ending_ = ending;
  file.folder_fd_ = open(real.parent_path().c_str(), O_PATH | O_CLOEXEC);
  if (file.folder_fd_ < 0) return CannotWrite(path, errno);
  // The open does not block, in case a pipe has taken the file's place.
  file.fd_ = openat(file.folder_fd_, file.name_.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK);
  if (file.fd_ < 0 || fstat(file.fd_, &file.made_) != 0) return CannotWrite(path, errno);
  return file;
}

GrowingFile::GrowingFile(GrowingFile&& other) noexcept
    : path_(std::move(other.path_)),
      fd_(std::exchange(other.fd_, -1)),
      folder_fd_(std::exchange(other.folder_fd_, -1)),
      name_(std::move(other.name_)),
      made_(other.made_),
      body_bytes_(other.body_bytes_),
      ending_(std::move(other.ending_)) {}

GrowingFile::~GrowingFile() {
  if (fd_ >= 0) close(fd_);
  if (folder_fd_ >= 0) close(folder_fd_);
}

absl::Status GrowingFile::Append(std::string_view body, std::string_view ending) {
  RETURN_IF_ERROR(CheckUnchanged());
  if (const int error = WriteEnd(fd_, absl::StrCat(body, ending), body_bytes_)) {
    std::ignore = WriteEnd(fd_, ending_, body_bytes_);
    return CannotWrite(path_, error);
  }
  body_bytes_ += static_cast<off_t>(body.size());
  ending_ = ending;
  return absl::OkStatus();
}

absl::Status GrowingFile::CheckUnchanged() const {
  struct stat found{};
  // After setuid the folder may be closed to this process, which then sees only the file itself.
  if (fstatat(folder_fd_, name_.c_str(), &found, 0) != 0 &&
      (errno != EACCES || fstat(fd_, &found) != 0)) {
    return CannotWrite(path_, errno);
  }
  if (found.st_nlink == 0 && made_.st_nlink != 0) return CannotWrite(path_, ENOENT);
  if (found.st_ino != made_.st_ino ||
      found.st_size != body_bytes_ + static_cast<off_t>(ending_.size())) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_, " was changed by something else; give each process a filename of its own"));
  }
  if ((made_.st_mode & ~found.st_mode & S_IWUSR) != 0) return CannotWrite(path_, EACCES);
  return absl::OkStatus();
}

}  // namespace profctl::profile

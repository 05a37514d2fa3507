#include "base/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl {
namespace {

absl::Status CannotWrite(const std::string& path, int error) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", path));
}

// A capture holds a job's arguments, paths and stacks, which a shared host's other users may not
// ask a worker for.
constexpr mode_t kOwnerOnly = 0600;

int CreateNew(const std::string& path) {
  return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kOwnerOnly);
}

// Gives a new file the owner, group and mode of the one that it replaces, as far as this user may.
// It asks for no change that is not needed, since a job's seccomp filter may forbid fchown.
void CopyAccess(const struct stat& from, int fd) {
  constexpr auto kSame = static_cast<id_t>(-1);
  struct stat made{};
  if (fstat(fd, &made) != 0) return;
  const bool same_group = made.st_gid == from.st_gid || fchown(fd, kSame, from.st_gid) == 0;
  // What the old group could do is not handed to another.
  fchmod(fd, from.st_mode & (same_group ? 0777 : 0707));
  // Only root may give a file away. For anyone else, the file becomes theirs.
  if (made.st_uid != from.st_uid) std::ignore = fchown(fd, from.st_uid, kSame);
}

// A symbolic link stays, and the file that it names is written, whether or not that exists yet.
std::string FollowLinks(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  for (int i = 0; i < kMaxLinks; ++i) {
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path.string();
}

}  // namespace

absl::StatusOr<OutputFile> OutputFile::Create(const std::string& path, Mode mode) {
  if (path.empty()) return absl::InvalidArgumentError("the output path is empty");
  struct stat existing{};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) return CannotWrite(path, errno);
  if (exists && S_ISDIR(existing.st_mode)) return CannotWrite(path, EISDIR);
  if (path == "-" || (exists && !S_ISREG(existing.st_mode))) {
    if (mode == Mode::kKeepPartial) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot write ", path, ": a capture needs a regular file"));
    }
    const int fd = path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                               : open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (fd < 0) return CannotWrite(path, errno);
    return OutputFile(fd, mode, path, "");
  }
  if (exists && access(path.c_str(), W_OK) != 0) return CannotWrite(path, errno);

  OutputFile file(-1, mode, FollowLinks(path), "");
  if (mode == Mode::kAllOrNothing) {
    // A file with no name vanishes even if the process is killed. Not every file system supports
    // one.
    const std::filesystem::path folder = std::filesystem::path(file.path_).parent_path() / ".";
    if (access("/proc/thread-self/fd", X_OK) == 0)
      file.fd_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kOwnerOnly);
    file.unnamed_ = file.fd_ >= 0;
  } else {
    if (!exists) file.fd_ = CreateNew(file.path_);
    if (file.fd_ >= 0) file.working_path_ = file.path_;
    file.lock_fd_ = open(file.path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (flock(file.lock_fd_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return absl::AlreadyExistsError(
          absl::StrCat("cannot write ", path, ": another capture is writing it"));
    }
  }
  if (file.fd_ < 0 && !file.TakePartialName([&file](const std::string& name) {
        return (file.fd_ = CreateNew(name)) >= 0;
      })) {
    return CannotWrite(path, errno);
  }
  if (exists) CopyAccess(existing, file.fd_);
  return file;
}

bool OutputFile::TakePartialName(absl::FunctionRef<bool(const std::string&)> create) {
  for (int attempt = 1;; ++attempt) {
    const std::string name =
        absl::StrCat(path_, ".partial", attempt > 1 ? absl::StrCat(attempt) : "");
    if (create(name)) {
      working_path_ = name;
      return true;
    }
    if (errno != EEXIST) return false;
  }
}

OutputFile::OutputFile(int fd, Mode mode, std::string path, std::string working_path)
    : fd_(fd), mode_(mode), path_(std::move(path)), working_path_(std::move(working_path)) {}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : fd_(std::exchange(other.fd_, -1)),
      lock_fd_(std::exchange(other.lock_fd_, -1)),
      unnamed_(other.unnamed_),
      mode_(other.mode_),
      path_(std::move(other.path_)),
      working_path_(std::move(other.working_path_)) {}

OutputFile::~OutputFile() {
  if (mode_ == Mode::kAllOrNothing) Discard();
  if (fd_ >= 0) close(fd_);
  if (lock_fd_ >= 0) close(lock_fd_);
}

absl::Status OutputFile::Write(std::string_view bytes) {
  // Starts writing back what there is, so that Commit has little to wait for.
  constexpr size_t kWritebackBytes = 4 << 20;
  if (unsynced_bytes_ >= kWritebackBytes) {
    sync_file_range(fd_, 0, 0, SYNC_FILE_RANGE_WRITE);
    unsynced_bytes_ = 0;
  }
  unsynced_bytes_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t written = write(fd_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return CannotWrite(path_, errno);
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Commit() {
  const auto link = [this](const std::string& name) {
    return linkat(AT_FDCWD, absl::StrCat("/proc/thread-self/fd/", fd_).c_str(), AT_FDCWD,
                  name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  if (unnamed_ && !TakePartialName(link)) return CannotWrite(path_, errno);
  if (!working_path_.empty()) {
    // A network file system may report a full disk only here.
    if (fdatasync(fd_) != 0 && errno != EINVAL) return CannotWrite(path_, errno);
    if (std::rename(working_path_.c_str(), path_.c_str()) != 0) return CannotWrite(path_, errno);
    working_path_ = path_;
  }
  if (close(std::exchange(fd_, -1)) != 0) return CannotWrite(path_, errno);
  return absl::OkStatus();
}

void OutputFile::Discard() {
  if (fd_ < 0) return;
  close(std::exchange(fd_, -1));
  if (!working_path_.empty()) unlink(working_path_.c_str());
}

}  // namespace profctl

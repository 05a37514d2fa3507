#include "agent/profile/default_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "agent/os/proc_file.h"
#include "agent/profile/rerun.h"
#include "base/status_macros.h"

namespace profctl::profile {
namespace {

// This is longer than a profile's ending, which names the process and lists its losses.
constexpr off_t kEndingBytes = 64 << 10;

// The text from the last `before` up to the next `end`. Empty if there is none.
std::string_view LastField(std::string_view text, std::string_view before, char end) {
  const size_t found = text.rfind(before);
  if (found == std::string_view::npos) return "";
  text.remove_prefix(found + before.size());
  return text.substr(0, text.find(end));
}

// The time of the last write covers processes that have ended, and those of other hosts and
// containers. The pid covers one that has not written for long. A container's next run may well
// have the same pid.
bool IsOfEarlierRun(int fd) {
  struct stat file{};
  if (fstat(fd, &file) != 0) return false;
  std::string ending(std::min(file.st_size, kEndingBytes), '\0');
  const ssize_t size = std::ssize(ending);
  if (pread(fd, ending.data(), ending.size(), file.st_size - size) != size) return false;
  const std::optional<pid_t> writer =
      agent::ParseNumber(LastField(ending, R"("name":"process_name","pid":)", ','));
  const std::string_view signature = LastField(ending, R"("written_by":")", '"');
  return writer && IsRerunOf(signature, absl::TimeFromTimespec(file.st_mtim)) &&
         (*writer == getpid() || (kill(*writer, 0) != 0 && errno == ESRCH));
}

// The lock lets only one of several processes that start together empty the file. It is not an
// flock, which the winner is about to take to write the file.
bool EmptyIfOfEarlierRun(const std::string& path) {
  const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (fd < 0) return false;
  const struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  const bool contested = fcntl(fd, F_SETLK, &whole) != 0 && (errno == EAGAIN || errno == EACCES);
  const bool emptied = !contested && IsOfEarlierRun(fd) && ftruncate(fd, 0) == 0;
  close(fd);
  return emptied;
}

// Returns false if something has that name already.
absl::StatusOr<bool> CreateIfFree(const std::string& path) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const int error = errno;
  if (fd < 0 && error == EEXIST) return false;
  if (fd < 0) return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", path));
  close(fd);
  return true;
}

}  // namespace

std::string PathWithPid(const std::string& path, int number) {
  return std::filesystem::path(path).replace_extension(
      absl::StrCat(getpid(), number > 1 ? absl::StrCat("-", number) : "", ".json"));
}

absl::StatusOr<std::string> ClaimDefaultFile(const std::string& path) {
  ASSIGN_OR_RETURN(const bool was_free, CreateIfFree(path));
  if (was_free || EmptyIfOfEarlierRun(path)) return path;
  for (int number = 1;; ++number) {
    std::string own = PathWithPid(path, number);
    ASSIGN_OR_RETURN(const bool created, CreateIfFree(own));
    if (created) return own;
  }
}

}  // namespace profctl::profile

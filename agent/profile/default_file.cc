#include "agent/profile/default_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "agent/os/proc_file.h"
#include "base/status_macros.h"

namespace profctl::profile {
namespace {

// This is longer than a profile's ending, which names the process and lists its losses.
constexpr off_t kEndingBytes = 64 << 10;

// The kernel rounds a process's start down to a tick. This rounds it up, so that the run just
// before this one never seems to overlap it. Without /proc, it is the present.
absl::Time ProcessStart() {
  constexpr size_t kStartTimeWord = 19;  // Counted from the word after the process's name.
  char buffer[1024];
  const std::string_view line = agent::ReadProcFile("/proc/self/stat", buffer);
  const std::optional<uint64_t> ticks =
      agent::NumberAt(line.substr(line.rfind(')') + 1), kStartTimeWord);
  timespec uptime{};
  if (!ticks || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return absl::Now();
  return absl::Now() - absl::DurationFromTimespec(uptime) +
         absl::Seconds(*ticks + 1) / sysconf(_SC_CLK_TCK);
}

// Returns nothing unless the file ends as a profile does.
std::optional<pid_t> WriterOf(int fd, off_t size) {
  std::string ending(std::min(size, kEndingBytes), '\0');
  if (pread(fd, ending.data(), ending.size(), size - std::ssize(ending)) != std::ssize(ending)) {
    return std::nullopt;
  }
  constexpr std::string_view kBeforePid = R"("name":"process_name","pid":)";
  const size_t found = ending.rfind(kBeforePid);
  if (found == std::string::npos) return std::nullopt;
  const std::string_view rest = std::string_view(ending).substr(found + kBeforePid.size());
  if (!absl::StrContains(rest, R"("start_wall_ns")")) return std::nullopt;
  return agent::ParseNumber(rest.substr(0, rest.find(',')));
}

// The time of the last write covers processes that have ended, and those of other hosts and
// containers. The pid covers one that has not written for long. A container's next run may well
// have the same pid.
bool IsOfEarlierRun(int fd) {
  struct stat file{};
  if (fstat(fd, &file) != 0 || absl::TimeFromTimespec(file.st_mtim) > ProcessStart()) return false;
  const std::optional<pid_t> writer = WriterOf(fd, file.st_size);
  return writer && (*writer == getpid() || (kill(*writer, 0) != 0 && errno == ESRCH));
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

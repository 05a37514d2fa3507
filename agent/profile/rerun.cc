#include "agent/profile/rerun.h"

#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/os/proc_file.h"
#include "agent/worker/identity.h"

namespace profctl::profile {
namespace {

constexpr size_t kChecksumDigits = 8;
constexpr size_t kMaxCommandBytes = 64 << 10;

// The kernel rounds a process's start down to a tick. This rounds it up, so that the run just
// before never seems to overlap it. `process` is a folder in /proc. Without that, it is the
// present.
absl::Time StartOf(std::string_view process) {
  constexpr size_t kStartTimeWord = 19;  // Counted from the word after the process's name.
  char buffer[1024];
  const std::string_view line =
      agent::ReadProcFile(absl::StrCat("/proc/", process, "/stat").c_str(), buffer);
  const std::optional<uint64_t> ticks =
      agent::NumberAt(line.substr(line.rfind(')') + 1), kStartTimeWord);
  timespec uptime{};
  if (!ticks || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return absl::Now();
  return absl::Now() - absl::DurationFromTimespec(uptime) +
         absl::Seconds(*ticks + 1) / sysconf(_SC_CLK_TCK);
}

std::filesystem::path ExecutableOf(std::string_view process) {
  std::error_code unknown;
  return std::filesystem::read_symlink(absl::StrCat("/proc/", process, "/exe"), unknown);
}

// The executable's name, and after Python's that of its script or module.
std::string ProgramOf(std::string_view command) {
  std::string program = ExecutableOf("self").filename();
  if (!program.starts_with("python")) return program;
  for (const std::string_view word : absl::StrSplit(command.substr(command.find('\0') + 1), '\0')) {
    if (!word.starts_with('-')) return std::filesystem::path(word).filename();
  }
  return program;
}

absl::Hex ChecksumOf(std::string_view text) {
  return absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(text)), absl::kZeroPad8);
}

}  // namespace

std::string RunSignature() {
  std::string buffer(kMaxCommandBytes, '\0');
  const std::string_view command = agent::ReadProcFile("/proc/self/cmdline", buffer);
  return absl::StrCat(ChecksumOf(absl::StrCat(ProgramOf(command), " ", agent::ReadIdentity().rank)),
                      ChecksumOf(command));
}

bool IsRerunOf(std::string_view signature, absl::Time seen) {
  const std::string own = RunSignature();
  if (seen > StartOf("self") || !own.starts_with(signature.substr(0, kChecksumDigits))) {
    return false;
  }
  // A parent that forks or spawns itself makes one job of its children.
  const std::string parent = absl::StrCat(getppid());
  if (StartOf(parent) < seen && ExecutableOf(parent) == ExecutableOf("self")) return false;
  // So does a script that gives them different arguments. A command that is typed into a shell has
  // a new process group.
  return signature == own || StartOf(absl::StrCat(getpgrp())) >= seen;
}

}  // namespace profctl::profile

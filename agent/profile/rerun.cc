#include "agent/profile/rerun.h"

#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <optional>
#include <system_error>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/os/proc_file.h"
#include "agent/worker/identity.h"
#include "preload/python.h"

namespace profctl::profile {
namespace {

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

// The words of a file in /proc that ends each with a NUL. There are none if it cannot be read.
std::vector<std::string> ReadWords(const char* path) {
  constexpr size_t kFirstBytes = 16 << 10;
  for (std::string buffer(kFirstBytes, '\0');; buffer.resize(2 * buffer.size())) {
    const std::string_view text = agent::ReadProcFile(path, buffer);
    if (text.empty()) return {};
    if (text.size() < buffer.size()) return absl::StrSplit(text, '\0');
  }
}

// Python may read its program from a pipe or a terminal, or have replaced its command line with a
// title.
bool NamesProgram(const std::string& executable, const std::vector<std::string>& command) {
  if (executable.empty() || command.empty()) return false;
  std::vector<const char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(word.c_str());
  words.push_back(nullptr);
  const preload::PythonCommand python = preload::ReadPythonCommand(executable.c_str(), &words[1]);
  const std::string_view script = python.script;
  const bool is_stream =
      script == "/dev/stdin" || script.starts_with("/dev/fd/") || script.starts_with("/proc/");
  return !python.is_python || (!script.empty() && !is_stream);
}

}  // namespace

std::string RunSignature() {
  const std::string executable = ExecutableOf("self");
  std::vector<std::string> words = ReadWords("/proc/self/cmdline");
  if (!NamesProgram(executable, words)) return "";
  words.push_back(executable);
  words.push_back(absl::StrCat(agent::ReadIdentity().rank));
  // The command's paths are relative to the folder that it began in, which it may have left.
  for (const std::string& variable : ReadWords("/proc/self/environ")) {
    if (variable.starts_with("PWD=")) words.push_back(variable);
  }
  const absl::crc32c_t sum = absl::ComputeCrc32c(absl::StrJoin(words, std::string(1, '\0')));
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(sum), absl::kZeroPad8));
}

bool IsRerunOf(std::string_view signature, absl::Time seen) {
  if (signature.empty() || signature != RunSignature() || seen > StartOf("self")) return false;
  // A parent that forks or spawns itself makes one job of its children.
  const std::string parent = absl::StrCat(getppid());
  return StartOf(parent) >= seen || ExecutableOf(parent) != ExecutableOf("self");
}

}  // namespace profctl::profile

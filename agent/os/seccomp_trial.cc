#include "agent/os/seccomp_trial.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/os/proc_file.h"

namespace profctl::agent {
namespace {

constexpr char kOwnStatus[] = "/proc/thread-self/status";

// Nothing before Linux 5.9, or if the file cannot be read.
std::optional<uint64_t> CountFilters(const char* status_path) {
  char buffer[4096];
  return NumberAfter(ReadProcFile(status_path, buffer), "Seccomp_filters:");
}

bool IsTrusted() {
  const char* value = std::getenv("PROFCTL_TRUST_SECCOMP");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && std::string_view(value) == "1";
}

// These are read as the library loads. Later, the job may be changing its environment.
const bool kTrustsFilters = IsTrusted();
const std::optional<uint64_t> kFiltersAtLoad = CountFilters(kOwnStatus);

// A filter kills by starting a core dump. Before Linux 5.16, zap_threads in fs/coredump.c then
// kills every process that shares the memory, and does so before it looks at the core limit.
bool KillsOnlyTheChild() {
  utsname system{};
  if (uname(&system) != 0) return false;
  const std::pair<std::string_view, std::string_view> version =
      absl::StrSplit(system.release, absl::ByAnyChar(".-"));
  return std::pair(ParseNumber(version.first).value_or(0),
                   ParseNumber(version.second).value_or(0)) >= std::pair<uint64_t, uint64_t>(5, 16);
}

// A filter may also kill for starting a process, as those of programs that confine themselves do.
// It does not if the parent started this process under it. The parent of a container's first
// process is out of sight, and the one filter that such a process starts with is the container's.
bool MayStartChild(uint64_t filters) {
  const pid_t parent = getppid();
  if (parent == 0) return filters == 1 && kFiltersAtLoad == filters;
  return CountFilters(absl::StrCat("/proc/", parent, "/status").c_str()) == filters;
}

// Runs in the job's address space, on a stack that sanitizers do not know.
[[gnu::no_sanitize("address", "thread")]] int MakeCall(void* number) {
  // If the call kills or traps this child, it must run none of the job's handlers and leave no core
  // dump. A core limit of 1 also stops dumps to a pipe.
  const uint64_t all_signals = ~uint64_t{0};
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, nullptr, sizeof all_signals);
  const rlimit no_core{1, 1};
  syscall(SYS_prlimit64, 0, RLIMIT_CORE, &no_core, nullptr);
  syscall(*static_cast<int*>(number), 0L, 0L, 0L, 0L, 0L, 0L);
  return 0;
}

Trial TryInChild(int number) {
  std::vector<char> stack(64 << 10);
  // With no exit signal there is no SIGCHLD, and the job's own wait() does not see the child.
  const pid_t child =
      clone(MakeCall, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | CLONE_FILES, &number);
  int status = 0;
  if (child <= 0 || waitpid(child, &status, __WCLONE) != child) return Trial::kNotTried;
  return WIFEXITED(status) ? Trial::kSurvived : Trial::kKilled;
}

}  // namespace

Trial TrySystemCall(int number) {
  if (kTrustsFilters || prctl(PR_GET_SECCOMP) == 0) return Trial::kSurvived;
  const std::optional<uint64_t> filters = CountFilters(kOwnStatus);
  if (!filters) return Trial::kNotTried;
  // For each call, the last thread that survived it and how many filters that had. Filters are
  // never removed, so the same count means the same filters.
  constexpr size_t kCalls = 512;
  static constinit std::array<std::atomic<uint64_t>, kCalls> survivors{};
  const uint64_t caller = (static_cast<uint64_t>(syscall(SYS_gettid)) << 32) | *filters;
  if (survivors.at(number) == caller) return Trial::kSurvived;
  if (!KillsOnlyTheChild() || !MayStartChild(*filters)) return Trial::kNotTried;
  const Trial trial = TryInChild(number);
  if (trial == Trial::kSurvived) survivors.at(number) = caller;
  return trial;
}

}  // namespace profctl::agent

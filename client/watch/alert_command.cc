#include "client/watch/alert_command.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/system_clock.h"

namespace profctl::client::watch {
namespace {

constexpr int64_t kRunNs = 30'000'000'000;
constexpr int64_t kLastRunsNs = 3'000'000'000;
constexpr size_t kMaxRuns = 64;

// The input is a file in memory, so a command that does not read it blocks nobody. The command has
// a process group of its own, which can be ended as a whole.
absl::StatusOr<pid_t> Spawn(const std::string& command, const std::string& input) {
  const int file = memfd_create("profctl-alert", MFD_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, "the alert command cannot be run");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  const char* const words[] = {"sh", "-c", command.c_str(), nullptr};
  pid_t pid = 0;
  const int error = pwrite(file, input.data(), input.size(), 0) != std::ssize(input)
                        ? ENOMEM
                        : posix_spawn(&pid, "/bin/sh", &actions, &attributes,
                                      const_cast<char* const*>(words), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(file);
  if (error != 0) return absl::ErrnoToStatus(error, "the alert command cannot be run");
  return pid;
}

}  // namespace

std::vector<std::string> AlertCommand::Advance(int64_t now_ns) {
  std::vector<std::string> failures;
  absl::flat_hash_set<uint64_t> busy;
  size_t kept = 0;
  const auto is_over = [&](Run& run) {
    if (run.pid == 0 && (kept >= kMaxRuns || now_ns >= last_deadline_ns_)) {
      failures.emplace_back("an alert was dropped, since earlier commands had not ended");
      return true;
    }
    if (run.pid == 0 && !busy.contains(run.id)) {
      const absl::StatusOr<pid_t> pid = Spawn(command_, run.input);
      if (!pid.ok()) failures.emplace_back(pid.status().message());
      run.pid = pid.value_or(0);
      run.deadline_ns = now_ns + kRunNs;
      return !pid.ok();
    }
    if (run.pid == 0) return false;
    if (int status = 0; waitpid(run.pid, &status, WNOHANG) != 0) {
      if (status != 0 && !run.is_killed) {
        failures.push_back(
            WIFEXITED(status)
                ? absl::StrCat("the alert command exited with ", WEXITSTATUS(status))
                : absl::StrCat("the alert command died of signal ", WTERMSIG(status)));
      }
      return true;
    }
    if (now_ns >= std::min(run.deadline_ns, last_deadline_ns_) &&
        !std::exchange(run.is_killed, true)) {
      kill(-run.pid, SIGKILL);
      failures.emplace_back("the alert command did not end in time, and was killed");
    }
    return false;
  };
  for (auto run = runs_.begin(); run != runs_.end();) {
    if (is_over(*run)) {
      run = runs_.erase(run);
    } else {
      busy.insert(run++->id);
      ++kept;
    }
  }
  return failures;
}

std::vector<std::string> AlertCommand::Finish() {
  last_deadline_ns_ = MonotonicNs() + kLastRunsNs;
  std::vector<std::string> failures;
  for (int64_t now_ns = 0; !runs_.empty() && now_ns < last_deadline_ns_;
       absl::SleepFor(absl::Milliseconds(5))) {
    now_ns = MonotonicNs();
    for (std::string& failure : Advance(now_ns)) failures.push_back(std::move(failure));
  }
  return failures;
}

}  // namespace profctl::client::watch

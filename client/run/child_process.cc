#include "client/run/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/shell_word.h"

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
namespace profctl::cli {
namespace {

// Returns all signals except faults and those of job control, which stop the whole group.
sigset_t AwaitedSignals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTSTP, SIGTTIN, SIGTTOU}) {
    sigdelset(&signals, own);
  }
  return signals;
}

bool IsForChild(const siginfo_t& info, pid_t child) {
  if (info.si_signo == SIGCHLD) return false;
  // A terminal signals its whole group, but tells only the session's leader of a hangup.
  if (info.si_code == SI_KERNEL) {
    return (info.si_signo == SIGHUP || info.si_signo == SIGCONT) && getsid(0) == getpid();
  }
  // Signals that our own writes raise, or that the child sends to its group, are not forwarded.
  return info.si_pid != getpid() && info.si_pid != child;
}

// Returns the error number if it fails.
int Exec(const std::vector<std::string>& words,
         const std::map<std::string, std::string>& variables) {
  for (const auto& [name, value] : variables) {
    if (setenv(name.c_str(), value.c_str(), /*replace=*/1) != 0) return errno;
  }
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  return errno;
}

}  // namespace

absl::StatusOr<ChildProcess> ChildProcess::Start(
    const std::vector<std::string>& words, const std::map<std::string, std::string>& variables) {
  const auto failure = [&words](int error) {
    return absl::ErrnoToStatus(error, absl::StrCat("cannot run ", ShellWord(words[0])));
  };
  int errors[2];
  if (pipe2(errors, O_CLOEXEC) != 0) return failure(errno);
  const sigset_t awaited = AwaitedSignals();
  sigset_t mask;
  sigprocmask(SIG_BLOCK, &awaited, &mask);
  // If SIGCHLD is ignored, a child leaves no exit status.
  const sighandler_t on_child = std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t pid = fork();
  int error = pid < 0 ? errno : 0;
  if (pid == 0) {
    // SIGKILL cannot be forwarded, so the kernel sends it when this process dies.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(EXIT_FAILURE);
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    error = Exec(words, variables);
    _exit(write(errors[1], &error, sizeof error) > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  close(errors[1]);
  if (pid > 0 && read(errors[0], &error, sizeof error) > 0) waitpid(pid, nullptr, 0);
  close(errors[0]);
  if (error != 0) return failure(error);
  return ChildProcess(pid);
}

std::optional<int> ChildProcess::Wait(int64_t timeout_ns) const {
  const sigset_t awaited = AwaitedSignals();
  const timespec timeout{timeout_ns / 1'000'000'000, timeout_ns % 1'000'000'000};
  if (siginfo_t info{}; sigtimedwait(&awaited, &info, &timeout) > 0 && IsForChild(info, pid_)) {
    kill(pid_, info.si_signo);
  }
  int status = 0;
  if (waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
  return status;
}

int EndLike(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  const int number = WTERMSIG(status);
  prctl(PR_SET_DUMPABLE, 0);  // A core of this process would only hide the child's.
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  return 128 + number;  // A container's first process cannot die of its own signal.
}

}  // namespace profctl::cli
// NOLINTEND(concurrency-mt-unsafe)

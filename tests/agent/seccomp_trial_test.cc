#include "agent/os/seccomp_trial.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <sstream>
#include <utility>

#include "tests/agent/seccomp_filter.h"

namespace profctl::testing {
namespace {

using agent::Trial;

// The exit status of a child that runs `body`, or 128 and the signal that killed it.
int InChild(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

constexpr int kSetUpFailed = 100;
constexpr int kNoticed = 101;

// Runs `job` in a process whose parent has the same filter, as in a container.
int Contained(uint32_t call, uint32_t action, const std::function<int()>& job, uint32_t flags = 0) {
  return InChild([&] { return Forbid(call, action, flags) ? InChild(job) : kSetUpFailed; });
}

int TryPerf() {
  for (const int signal : {SIGCHLD, SIGSYS}) std::signal(signal, [](int) { _exit(kNoticed); });
  const Trial trial = agent::TrySystemCall(SYS_perf_event_open);
  return waitpid(-1, nullptr, WNOHANG | __WALL) == -1 ? static_cast<int>(trial) : kNoticed;
}

bool ForbidTrialsChild() { return Forbid(SYS_clone, SECCOMP_RET_KILL_PROCESS, CLONE_VFORK); }

class SeccompTrialTest : public ::testing::Test {
 protected:
  void SetUp() override {
    utsname system{};
    uname(&system);
    std::pair<int, int> version;
    char dot = 0;
    std::istringstream(system.release) >> version.first >> dot >> version.second;
    if (version < std::pair(5, 16)) GTEST_SKIP() << "no call is tried before Linux 5.16";
  }
};

TEST_F(SeccompTrialTest, TellsFiltersThatKillOrTrapFromThoseThatRefuse) {
  constexpr uint32_t kCall = SYS_perf_event_open;
  EXPECT_EQ(Trial(Contained(kCall, SECCOMP_RET_ERRNO | EPERM, TryPerf)), Trial::kSurvived);
  for (const uint32_t action :
       {SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP}) {
    EXPECT_EQ(Trial(Contained(kCall, action, TryPerf)), Trial::kKilled);
  }
}

TEST_F(SeccompTrialTest, AFilterThatIsAddedLaterEndsAnEarlierAnswer) {
  const auto job = [] {
    if (Trial(TryPerf()) != Trial::kSurvived) return kSetUpFailed;
    return Forbid(SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS) ? TryPerf() : kSetUpFailed;
  };
  EXPECT_EQ(Trial(Contained(SYS_acct, SECCOMP_RET_KILL_PROCESS, job)), Trial::kNotTried);
}

TEST(SeccompTest, StartsNoChildInAJobThatConfinedItself) {
  const auto job = [] { return ForbidTrialsChild() ? TryPerf() : kSetUpFailed; };
  EXPECT_EQ(Trial(InChild(job)), Trial::kNotTried);
}

// The personality makes uname give version 2.6. The filter stands in for what such a kernel does
// when a child that shares the job's memory is killed.
TEST(SeccompTest, StartsNoChildOnAnOldKernel) {
  const auto job = [] { return personality(UNAME26) != -1 ? TryPerf() : kSetUpFailed; };
  EXPECT_EQ(Trial(Contained(SYS_clone, SECCOMP_RET_KILL_PROCESS, job, CLONE_VFORK)),
            Trial::kNotTried);
}

}  // namespace
}  // namespace profctl::testing

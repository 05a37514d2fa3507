#include "agent/run/exit_guard.h"

#include <dlfcn.h>
#include <malloc.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "agent/os/background_thread.h"
#include "agent/os/job_threads.h"
#include "base/status_macros.h"
#include "preload/handover.h"

namespace profctl::profile {
namespace {

constexpr int kHeapWaitMs = 2000;
constexpr long kPollNs = 250'000'000;

// A semaphore, because a signal handler may post to one.
constinit sem_t exiting{};
constinit pid_t guarded_pid = 0;
constinit std::atomic<bool> heap_works = false;

void BeforeExit(int code) {
  // A child of vfork has this memory, but not the thread.
  if (getpid() != guarded_pid) return;
  sem_post(&exiting);
  for (int ms = 0; ms < kHeapWaitMs && !heap_works; ++ms) usleep(1000);
  if (heap_works) return;
  std::fflush(nullptr);
  _exit(code);
}

bool OnlyAgentIsLeft() {
  if (agent::ReadThreadStatus(getpid())) return false;
  const auto is_agents = [](uint32_t tid) {
    const auto status = agent::ReadThreadStatus(tid);
    return !status ||
           (status->has_agent_name && ((status->blocked_signals >> (SIGTERM - 1)) & 1) != 0);
  };
  // List twice: a listing can skip a thread while others end, and a thread may start another and
  // end in between.
  const auto tids = agent::ListThreads();
  return !tids.empty() && std::ranges::all_of(tids, is_agents) && tids == agent::ListThreads();
}

void Watch() {
  for (;;) {
    timespec until{};
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + kPollNs) / 1'000'000'000;
    until.tv_nsec = (until.tv_nsec + kPollNs) % 1'000'000'000;
    if (sem_timedwait(&exiting, &until) == 0) break;
    if (!OnlyAgentIsLeft()) continue;
    heap_works = true;
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): what glibc does after the last thread.
  }
  mallinfo();  // NOLINT(concurrency-mt-unsafe): takes the lock of every arena in turn.
  heap_works = true;
}

}  // namespace

absl::Status GuardExit() {
  guarded_pid = getpid();
  sem_init(&exiting, 0, 0);
  ASSIGN_OR_RETURN(std::thread thread, agent::StartBackgroundThread("profctl-exit", Watch));
  thread.detach();
  if (void* watch = dlsym(RTLD_DEFAULT, preload::kWatchExitSymbol)) {
    reinterpret_cast<preload::WatchExit*>(watch)(BeforeExit);
  }
  return absl::OkStatus();
}

}  // namespace profctl::profile

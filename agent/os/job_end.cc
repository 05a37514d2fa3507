#include "agent/os/job_end.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string_view>

#include "agent/os/proc_file.h"

namespace profctl::agent {
namespace {

// The thread that loaded the agent never unlocks it. Linux marks a robust mutex however its owner
// ends.
pthread_mutex_t held_by_loader;
constinit bool loader_ended = false;
// glibc calls exit when this reaches zero. It is exported for debuggers, from version 2.34.
constinit const std::atomic<int>* glibcs_thread_count = nullptr;

void HoldUntilThreadEnds() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  // Only then does glibc say if the kernel has no robust mutexes, as under QEMU's user mode.
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  loader_ended = pthread_mutex_init(&held_by_loader, &attributes) != 0 ||
                 pthread_mutex_trylock(&held_by_loader) != 0;
}

[[gnu::constructor(101)]] void WatchLoader() {
  glibcs_thread_count =
      static_cast<const std::atomic<int>*>(dlsym(RTLD_DEFAULT, "__nptl_nthreads"));
  dlerror();  // NOLINT(concurrency-mt-unsafe): clears this thread's own.
  HoldUntilThreadEnds();
  pthread_atfork(nullptr, nullptr, HoldUntilThreadEnds);
}

bool ProcListsOnly(int agent_threads) {
  // A main thread that has ended stays listed, but has no program.
  char byte = 0;
  if (readlink("/proc/self/exe", &byte, 1) > 0 || readlink("/proc/thread-self/exe", &byte, 1) < 0) {
    return false;
  }
  // The folder has two links, one for that main thread, and one for each other thread.
  struct stat tasks{};
  return stat("/proc/self/task", &tasks) == 0 &&
         tasks.st_nlink == static_cast<nlink_t>(agent_threads) + 3;
}

int MainThreadsExitCode() {
  constexpr size_t kExitStatusAfterName = 49;
  char buffer[1024];
  std::string_view fields = ReadProcFile("/proc/self/stat", buffer);
  fields.remove_prefix(fields.rfind(')') + 1);
  return WEXITSTATUS(NumberAt(fields, kExitStatusAfterName).value_or(0));
}

}  // namespace

std::optional<int> ExitCodeIfJobEnded(int agent_threads) {
  loader_ended = loader_ended || pthread_mutex_trylock(&held_by_loader) != EBUSY;
  if (!loader_ended) return std::nullopt;
  if (glibcs_thread_count != nullptr && *glibcs_thread_count == agent_threads) return 0;
  // glibc goes on counting a thread that made the exit system call itself, with a code of its own.
  if (ProcListsOnly(agent_threads)) return MainThreadsExitCode();
  return std::nullopt;
}

}  // namespace profctl::agent

// What `profctl run` preloads into every process that it starts. It loads the agent into those
// that match, and costs the others one small library.

#include <dlfcn.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "preload/handover.h"
#include "preload/programs.h"
#include "preload/report.h"

namespace profctl::preload {
namespace {

constinit std::atomic<bool> has_agent = false;
constinit std::atomic<void (*)(int)> before_exit = nullptr;
constinit std::atomic<void (*)(int)> next_exit = nullptr;
// These two are used before main only.
constinit bool loading = false;
constinit void (*deferred_start)() = nullptr;

const char* Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): before main.
  return value != nullptr ? value : "";
}

bool ThisProgramMatches(const char* const* arguments) {
  char executable[PATH_MAX] = "";
  if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0) executable[0] = '\0';
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it.
  const char* invoked = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  return Matches({executable, invoked != nullptr ? invoked : "", FindScript(executable, arguments)},
                 Variable(kMatchVariable));
}

// Looked up before main, since a signal handler may call exit.
void FindNextExit() {
  if (next_exit == nullptr) next_exit = reinterpret_cast<void (*)(int)>(dlsym(RTLD_NEXT, "exit"));
}

void LoadAgent() {
  // One that is linked into the program offers itself, perhaps after this.
  if (dlsym(RTLD_DEFAULT, "profctl_recorded_kinds") != nullptr) return;
  loading = true;
  const bool loaded = dlopen(Variable(kAgentVariable), RTLD_LAZY | RTLD_LOCAL) != nullptr;
  loading = false;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own.
  if (!loaded) Report(Variable(kFolderVariable), "cannot load the agent", dlerror());
  if (deferred_start != nullptr) deferred_start();
}

// glibc gives these functions the arguments of main.
[[gnu::constructor]] void BeforeMain(int argc, char** argv) {
  const int error = errno;
  FindNextExit();
  if (argc > 0 && ThisProgramMatches(argv + 1)) LoadAgent();
  errno = error;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] Offer profctl_preload_offer(void (*start)()) {
  if (has_agent.exchange(true)) return Offer::kRefused;
  if (!loading) return Offer::kAccepted;
  deferred_start = start;
  return Offer::kDeferred;
}

extern "C" [[gnu::visibility("default")]] void profctl_preload_watch_exit(void (*watcher)(int)) {
  before_exit = watcher;
}

// An exit handler would come too late, and could not learn the code.
[[noreturn, gnu::visibility("default")]] void Exit(int code) asm("exit");
void Exit(int code) {
  if (const auto watcher = before_exit.load()) watcher(code);
  FindNextExit();
  next_exit.load()(code);
  _exit(code);
}

}  // namespace profctl::preload

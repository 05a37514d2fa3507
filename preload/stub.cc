// What `profctl run` preloads into every process that it starts. It loads the agent into those
// that match, and costs the others one small library.

#include <dlfcn.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/handover.h"
#include "preload/nccl_plugin.h"
#include "preload/programs.h"
#include "preload/python.h"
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

// NOLINTBEGIN(concurrency-mt-unsafe): before main.

// Whether the program has a Python that will run the package's sitecustomize.
bool PrepareBoot(const PythonCommand& python) {
  const char* boot = Variable(kBootVariable);
  if (*boot == '\0') return false;
  auto* version = reinterpret_cast<const char* (*)()>(dlsym(RTLD_DEFAULT, "Py_GetVersion"));
  dlerror();
  if (version == nullptr) return false;
  unsetenv(kMatchedVariable);
  if (python.skips_site || !CanImportPackage(version())) return false;

  // A script on the way here may have replaced PYTHONPATH, or put another sitecustomize first.
  const char* path = Variable("PYTHONPATH");
  const size_t size = std::strlen(boot);
  if (std::strcspn(path, ":") == size && std::strncmp(path, boot, size) == 0) return true;
  char* joined = nullptr;
  if (asprintf(&joined, "%s%s%s", boot, *path != '\0' ? ":" : "", path) < 0) return false;
  const bool set = setenv("PYTHONPATH", joined, /*replace=*/1) == 0;
  std::free(joined);
  return set;
}

// Where only Python can tell whether the process is a worker, this leaves the decision to
// sitecustomize.
bool IsWorkerFromStart(const char* const* arguments) {
  char executable[PATH_MAX] = "";
  if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0) executable[0] = '\0';
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it.
  const char* invoked = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const PythonCommand python = ReadPythonCommand(executable, arguments);
  const bool boots = PrepareBoot(python);
  // Python may load the agent only after NCCL has looked for its plugin.
  if (boots) InstallNcclPlugin(Variable(kAgentVariable));
  const Program program{executable, invoked != nullptr ? invoked : "", python.script};
  if (python.is_service || !Matches(program, Variable(kMatchVariable))) return false;
  if (!boots) return true;

  const char* matched = kAlreadyWorker;
  if (python.is_spawned) matched = kWorkerUnlessLoader;
  if (python.is_python && *Variable(kGuessedVariable) == '1') matched = kWorkerUnlessTorch;
  return setenv(kMatchedVariable, matched, /*replace=*/1) != 0 || matched == kAlreadyWorker;
}

// NOLINTEND(concurrency-mt-unsafe)

// Called before main, since a signal handler may call exit, and dlsym is not safe there.
void FindNextExit() {
  if (next_exit == nullptr) next_exit = reinterpret_cast<void (*)(int)>(dlsym(RTLD_NEXT, "exit"));
}

void LoadAgent() {
  // An agent that is linked into the program offers itself, perhaps later, so load no second one.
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
  if (argc > 0 && IsWorkerFromStart(argv + 1)) LoadAgent();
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

// Replaces exit(). An exit handler would run too late, and could not learn the exit code.
[[noreturn, gnu::visibility("default")]] void Exit(int code) asm("exit");
void Exit(int code) {
  if (const auto watcher = before_exit.load()) watcher(code);
  FindNextExit();
  next_exit.load()(code);
  _exit(code);
}

}  // namespace profctl::preload

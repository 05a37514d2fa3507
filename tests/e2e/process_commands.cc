// The test worker's commands that do what jobs do to a library in their process.

#include <dlfcn.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "absl/time/time.h"
#include "tests/e2e/worker_commands.h"

namespace {

constinit std::atomic<const char*> read_in_background = nullptr;

}  // namespace

// Stands in for libc's, in every library of the process, to notice who calls it.
extern "C" [[gnu::visibility("default")]] char* getenv(const char* name) noexcept {
  if (syscall(SYS_gettid) != getpid()) read_in_background = strdup(name);
  const size_t size = std::strlen(name);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name, size) == 0 && (*entry)[size] == '=') return *entry + size + 1;
  }
  return nullptr;
}

namespace profctl::testing {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): exiting under running threads is what is being tested.

// Returns what is wrong, as an exit code.
int LiveAsChild(Server& server) {
  if (IsRecording()) return 10;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (entry.is_socket()) return 11;
  }
  for (int step = 0; step < 1000; ++step) {
    PROFCTL_STEP(step);
    PROFCTL_SPAN("in_child");
    PROFCTL_COLLECTIVE("all_reduce", "dp");
    const AsyncSpan span = PROFCTL_ASYNC_SPAN("in_child");
  }
  SetRank(1);
  if (server || Serve("127.0.0.1:0").error().find("forked") == std::string::npos) return 12;
  const std::filesystem::directory_iterator threads("/proc/self/task");
  return std::distance(begin(threads), end(threads)) == 1 ? 0 : 13;
}

// Returns the child's wait status.
int ForkInsideSpans(Server& server) {
  pid_t child = 0;
  {
    PROFCTL_SPAN("forking");
    const AsyncSpan span = PROFCTL_ASYNC_SPAN("forking");
    child = fork();
  }
  if (child == 0) std::exit(LiveAsChild(server));
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// Blocks SIGUSR1 only now, after the agent's threads have started, and waits for it.
std::string WaitForOwnSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  kill(getpid(), SIGUSR1);
  return sigwaitinfo(&signals, nullptr) == SIGUSR1 ? "received" : "failed";
}

std::string RecordFromLibraryAndUnload(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) return dlerror();
  reinterpret_cast<void (*)()>(dlsym(library, "RecordFromPlugin"))();
  dlclose(library);
  return dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr ? "unloaded" : "still loaded";
}

}  // namespace

void AddProcessCommands(Commands& commands, Server& server) {
  commands["fork"] = [&server](std::istream&) { return std::to_string(ForkInsideSpans(server)); };
  commands["fork_and_linger"] = [](std::istream&) {
    const pid_t child = fork();
    if (child == 0) _exit(pause());
    return std::to_string(child);
  };
  commands["exit"] = [](std::istream& words) -> std::string { std::exit(Next<int>(words)); };
  commands["exit_on_thread"] = [](std::istream& words) {
    std::thread([code = Next<int>(words)] { std::exit(code); }).join();
    return "";
  };
  // After this, nothing closes the server at exit.
  commands["leak_server"] = [&server](std::istream&) {
    [[maybe_unused]] static const Server* const kLeaked = new Server(std::move(server));
    return "";
  };
  commands["close"] = [&server](std::istream&) { return server = Server(), ""; };
  commands["serve"] = [&server](std::istream& words) {
    server = Serve(Next<std::string>(words));
    return server ? std::to_string(server.port()) : server.error();
  };
  commands["own_signal"] = [](std::istream&) { return WaitForOwnSignal(); };
  commands["plugin"] = [](std::istream& words) {
    std::string path;
    std::getline(words >> std::ws, path);
    return RecordFromLibraryAndUnload(path);
  };
  commands["read_time_zone_on_thread"] = [](std::istream&) {
    std::thread(absl::LocalTimeZone).join();
    return "";
  };
  commands["read_in_background"] = [](std::istream&) {
    const char* name = read_in_background;
    return name != nullptr ? name : "";
  };
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace profctl::testing

#include "agent/run/under_run.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/bridge/bridge.h"
#include "agent/os/background_thread.h"
#include "agent/profile/process.h"
#include "agent/profile/profile.h"
#include "agent/record/this_thread.h"
#include "agent/run/exit_guard.h"
#include "agent/sources/nccl/plugin.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "preload/handover.h"
#include "preload/report.h"
#include "profctl/c_api.h"

namespace profctl::profile {
namespace {

constexpr int64_t kMaxStartNs = 5'000'000'000;

constinit Mutex mutex;
constinit profctl_server* own_server ABSL_GUARDED_BY(mutex) = nullptr;
constinit bool may_serve ABSL_GUARDED_BY(mutex) = true;
constinit thread_local bool starting_server = false;
// The process that became a worker. In a forked child it is still the parent's pid.
constinit std::atomic<pid_t> worker_pid = 0;
// Set if another copy of the agent in this process already works for `profctl run`.
constinit std::atomic<bool> refused = false;

// Null unless this agent works for `profctl run`.
const char* RunFolder() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the job's thread calls this, or waits for it.
  return refused ? nullptr : std::getenv(preload::kFolderVariable);
}

// The profile of the whole run. It is separate from the program's own profile, so that each has its
// own config and file.
struct WholeRun {
  std::string folder;
  std::string forks_path;
  Profile* profile;
};
constinit std::atomic<const WholeRun*> whole_run = nullptr;
constinit std::atomic<bool> finished = false;

void StopServing() {
  profctl_server* closing = nullptr;
  {
    const MutexLock lock(mutex);
    may_serve = false;
    closing = std::exchange(own_server, nullptr);
  }
  profctl_server_close(closing);
}

void Serve(const std::string& folder) {
  const MutexLock lock(mutex);
  if (!may_serve) return;
  starting_server = true;
  own_server = profctl_serve(nullptr);
  starting_server = false;
  if (const char* error = profctl_server_error(own_server)) {
    const std::string cause(absl::StripPrefix(error, "profctl: "));
    preload::Report(folder.c_str(), "cannot serve", cause.c_str());
  }
}

// Runs `work`, and tells the command if it fails.
void Try(const std::string& folder, const char* failure, absl::FunctionRef<absl::Status()> work) {
  try {
    const absl::Status status = work();
    if (!status.ok())
      preload::Report(folder.c_str(), failure, std::string(status.message()).c_str());
  } catch (const std::exception& error) {
    preload::Report(folder.c_str(), failure, error.what());
  }
}

// Runs in a forked child, which the profile will lack. The command warns if it uses much time.
void ReportFork() {
  const int error = errno;
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const preload::Fork child{getpid(), (now.tv_sec * 1'000'000'000) + now.tv_nsec};
  const char* path = whole_run.load()->forks_path.c_str();
  if (const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600); fd >= 0) {
    // The child may be under `ulimit -f`. It has only this thread, so nothing sees the change.
    struct sigaction ignored{};
    ignored.sa_handler = SIG_IGN;
    struct sigaction before{};
    sigaction(SIGXFSZ, &ignored, &before);
    std::ignore = write(fd, &child, sizeof child);
    sigaction(SIGXFSZ, &before, nullptr);
    close(fd);
  }
  errno = error;
}

void FinishProfile() {
  const WholeRun* run = whole_run;
  if (run == nullptr || agent::InForkedChild() || finished.exchange(true)) return;
  Try(run->folder, "cannot finish its profile",
      [run] { return run->profile->Dump(/*finished=*/true).status(); });
}

absl::Status StartProfile(const std::string& folder) {
  v1::ProfileConfig config;
  if (std::ifstream file(folder + preload::kConfigFile); !file || !config.ParseFromIstream(&file)) {
    return absl::OkStatus();
  }
  // The name includes the time, because exec keeps the pid.
  config.set_filename(absl::StrCat(folder, "/", WallNs(), "-", getpid(), preload::kPartSuffix));
  ASSIGN_OR_RETURN(agent::Recorder * recorder, StartRecorder());

  static const WholeRun* const kRun =
      new WholeRun{folder, folder + preload::kForksFile, Profile::Make()};
  RETURN_IF_ERROR(kRun->profile->Configure(config));
  RETURN_IF_ERROR(kRun->profile->Run(*recorder));
  whole_run = kRun;
  const bool registered = std::atexit(FinishProfile) == 0 &&
                          std::at_quick_exit(FinishProfile) == 0 &&
                          pthread_atfork(nullptr, nullptr, ReportFork) == 0;
  return registered ? absl::OkStatus() : absl::InternalError("cannot register an exit handler");
}

// The thread that loaded the agent runs this, or waits for it.
void Start() noexcept {
  try {
    const char* variable = RunFolder();
    if (variable == nullptr || agent::InForkedChild()) return;
    if (pid_t none = 0; !worker_pid.compare_exchange_strong(none, getpid())) return;
    const std::string folder = variable;
    std::ofstream(folder + preload::kStartedFile).close();
    Serve(folder);
    // Stop serving at exit, so that a running capture receives what was recorded.
    std::atexit([] {
      if (!agent::InForkedChild()) StopServing();
    });
    Try(folder, "cannot be profiled", [&folder] { return StartProfile(folder); });
    Try(folder, "cannot watch for its exit", GuardExit);
  } catch (const std::exception&) {
    return;  // There is no memory left to report the failure.
  }
}

// Starts the worker on another thread. Inside dlopen the loader holds a lock that new threads may
// need, so a direct start could wait for ever. This stops waiting after kMaxStartNs instead, and
// the start continues once the loader is done.
void StartInBackground() {
  struct Progress {
    Mutex mutex;
    CondVar changed;
    bool done ABSL_GUARDED_BY(mutex) = false;
  };
  const auto progress = std::make_shared<Progress>();
  const auto start = [progress] {
    Start();
    const MutexLock lock(progress->mutex);
    progress->done = true;
    progress->changed.SignalAll();
  };
  if (!agent::StartBackgroundThread("profctl-start", start, agent::ThreadKind::kJobsDescriptors)
           .ok()) {
    return;
  }
  const MutexLock lock(progress->mutex);
  const int64_t until_ns = MonotonicNs() + kMaxStartNs;
  for (int64_t ns = kMaxStartNs; !progress->done && ns > 0; ns = until_ns - MonotonicNs()) {
    progress->changed.WaitFor(progress->mutex, ns);
  }
}

// Launchers and data loaders import the package too, so the package itself decides when a process
// becomes a worker.
bool LoadedByPackage() {
  const auto is_extension = [](dl_phdr_info* object, size_t, void*) -> int {
    const std::string_view path = object->dlpi_name;
    return path.ends_with("profctl/_native.abi3.so") || path.ends_with("profctl/_frames.abi3.so");
  };
  return dl_iterate_phdr(is_extension, nullptr) != 0;
}

[[gnu::constructor]] void OfferToStub() noexcept {
  const int error = errno;
  auto* offer = reinterpret_cast<preload::OfferAgent*>(dlsym(RTLD_DEFAULT, preload::kOfferSymbol));
  dlerror();  // NOLINT(concurrency-mt-unsafe): clears this thread's own.
  try {
    if (offer != nullptr) {
      const preload::Offer answer = offer(Start);
      refused = answer == preload::Offer::kRefused;
      // This needs the loader's lock, which this thread may hold while another starts the server.
      if (!refused) agent::nccl::InstallPlugin();
      if (answer == preload::Offer::kAccepted && !LoadedByPackage()) StartInBackground();
    }
  } catch (const std::exception&) {
    return;  // The program runs without the agent, and the command reports that.
  }
  errno = error;
}

}  // namespace

void StopRunServer() {
  if (!starting_server) StopServing();
}

}  // namespace profctl::profile

uint32_t profctl_internal_run_flags() noexcept {
  namespace profile = profctl::profile;
  const char* folder = profile::RunFolder();
  if (folder == nullptr) return 0;
  uint32_t flags = PROFCTL_RUN_PRESENT;
  if (profile::worker_pid == getpid()) flags |= PROFCTL_RUN_STARTED;
  char config[PATH_MAX];
  std::snprintf(config, sizeof config, "%s%s", folder, profctl::preload::kConfigFile);
  if (access(config, F_OK) == 0) flags |= PROFCTL_RUN_WHOLE;
  return flags;
}

void profctl_internal_run_start() noexcept { profctl::profile::Start(); }

void profctl_internal_run_finish() noexcept {
  namespace profile = profctl::profile;
  if (profile::worker_pid != getpid()) return;
  profile::FinishProfile();
  profile::StopServing();
}

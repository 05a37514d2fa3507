// How `profctl run`, the stub that it preloads and the agent find one another. The Python side is
// python/profctl/_boot/_profctl_boot.py.

#ifndef PROFCTL_PRELOAD_HANDOVER_H_
#define PROFCTL_PRELOAD_HANDOVER_H_

#include <cstdint>

namespace profctl::preload {

// The command sets these for everything that it starts.
inline constexpr char kAgentVariable[] = "PROFCTL_RUN_AGENT";    // The path of libprofctl.so.
inline constexpr char kMatchVariable[] = "PROFCTL_RUN_MATCH";    // Patterns, one to a line.
inline constexpr char kFolderVariable[] = "PROFCTL_RUN_FOLDER";  // Holds the files below.
// Set to "1" if the command guessed the patterns, and the user gave none.
inline constexpr char kGuessedVariable[] = "PROFCTL_RUN_GUESSED";
// The folder with the package's sitecustomize, or empty if there is no package.
inline constexpr char kBootVariable[] = "PROFCTL_RUN_BOOT";

// The stub sets this to one of the next three values in a Python interpreter that matches, and
// sitecustomize unsets it.
inline constexpr char kMatchedVariable[] = "PROFCTL_RUN_MATCHED";
inline constexpr char kAlreadyWorker[] = "worker";
inline constexpr char kWorkerUnlessTorch[] = "unless-torch";
inline constexpr char kWorkerUnlessLoader[] = "unless-loader";

// The command writes a v1::ProfileConfig here if the whole run is to be profiled.
inline constexpr char kConfigFile[] = "/config";
// No process may print. For each failure it makes a symbolic link, named by this prefix, the time
// in nanoseconds and its pid, whose target is the message. That takes no descriptor, which another
// of the job's threads could close and reuse meanwhile. Where there are no links it makes a folder.
inline constexpr char kErrorPrefix[] = "error-";
// Each worker creates this file.
inline constexpr char kStartedFile[] = "/started";
// A Python interpreter that has PyTorch creates this folder while it waits for training to begin
// before it becomes a worker.
inline constexpr char kWaitedFile[] = "/waited";
// Each child that a profiled worker forks appends a Fork here.
inline constexpr char kForksFile[] = "/forks";
// Each worker writes its profile to a file of its own with this suffix.
inline constexpr char kPartSuffix[] = ".pctl";

struct Fork {
  int64_t pid;
  int64_t boot_ns;  // When it began, by CLOCK_BOOTTIME.
};

// Every copy of the agent offers itself to the stub when it is loaded.
enum class Offer {
  kRefused,   // The process has an agent already.
  kDeferred,  // The stub is loading this one, and calls `start` once the loader is done.
  kAccepted,  // The agent is to start by itself.
};
using OfferAgent = Offer(void (*start)());
inline constexpr char kOfferSymbol[] = "profctl_preload_offer";

// The stub replaces exit(). This registers a function for it to call first.
using WatchExit = void(void (*before_exit)(int code));
inline constexpr char kWatchExitSymbol[] = "profctl_preload_watch_exit";

}  // namespace profctl::preload

#endif  // PROFCTL_PRELOAD_HANDOVER_H_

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
// "1" if the patterns are the command's own guess.
inline constexpr char kGuessedVariable[] = "PROFCTL_RUN_GUESSED";
// The folder with the package's sitecustomize, or empty if there is no package.
inline constexpr char kBootVariable[] = "PROFCTL_RUN_BOOT";

// The stub sets this in a Python interpreter that matches, and sitecustomize takes it away.
inline constexpr char kMatchedVariable[] = "PROFCTL_RUN_MATCHED";
inline constexpr char kAlreadyWorker[] = "worker";
inline constexpr char kWorkerUnlessTorch[] = "unless-torch";
inline constexpr char kWorkerUnlessLoader[] = "unless-loader";

// From the command, if the whole run is wanted: a v1::ProfileConfig.
inline constexpr char kConfigFile[] = "/config";
// From any process, since none may print: a line for each failure.
inline constexpr char kErrorsFile[] = "/errors";
// Made by each worker.
inline constexpr char kStartedFile[] = "/started";
// Made by each Python interpreter that has PyTorch, and waits for training to become a worker.
inline constexpr char kWaitedFile[] = "/waited";
// From each child that a profiled worker forks: a Fork.
inline constexpr char kForksFile[] = "/forks";
// Each worker's profile has a name of its own with this ending.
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

// The stub stands in for exit(), and first calls the function that it was given through this.
using WatchExit = void(void (*before_exit)(int code));
inline constexpr char kWatchExitSymbol[] = "profctl_preload_watch_exit";

}  // namespace profctl::preload

#endif  // PROFCTL_PRELOAD_HANDOVER_H_

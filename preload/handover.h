// How `profctl run`, the stub that it preloads and the agent find one another.

#ifndef PROFCTL_PRELOAD_HANDOVER_H_
#define PROFCTL_PRELOAD_HANDOVER_H_

namespace profctl::preload {

// The command sets these for everything that it starts.
inline constexpr char kAgentVariable[] = "PROFCTL_RUN_AGENT";    // The path of libprofctl.so.
inline constexpr char kMatchVariable[] = "PROFCTL_RUN_MATCH";    // Patterns, one to a line.
inline constexpr char kFolderVariable[] = "PROFCTL_RUN_FOLDER";  // Holds the files below.

// From the command, if the whole run is wanted: a v1::ProfileConfig.
inline constexpr char kConfigFile[] = "/config";
// From any process, since none may print: a line for each failure.
inline constexpr char kErrorsFile[] = "/errors";
// Made by each worker.
inline constexpr char kStartedFile[] = "/started";
// Each worker's profile has a name of its own with this ending.
inline constexpr char kPartSuffix[] = ".pctl";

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
